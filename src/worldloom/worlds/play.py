"""The settings of collected play, and its files."""

from pathlib import Path

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from worldloom.pipeline.params import MAX_SIDE, Section
from worldloom.store.video_files import write_video

STEPS_PER_SECOND = 10  # for playback
CRF = 10


class PlayConfig(Section):
    episodes: int = Field(ge=3)
    frames: int = Field(ge=2)
    steps_per_frame: PositiveInt
    size: int = Field(ge=32, le=MAX_SIDE, multiple_of=2)
    moving_clips: NonNegativeInt
    policy: str | None = None  # module:Name, in the place of random play
    hold: PositiveInt = 8  # the mean steps for which random play keeps to one action

    @property
    def fps(self) -> float:
        return STEPS_PER_SECOND / self.steps_per_frame


def write_play(
    path: Path, config: PlayConfig, frames: np.ndarray, states: np.ndarray, actions: np.ndarray
) -> None:
    """A video, each frame's state (T, S), and the actions (T steps_per_frame, A) that follow."""
    write_video(path, frames, config.fps, crf=CRF)
    np.save(path.with_suffix(".actions.npy"), actions.reshape(len(frames), -1).astype(np.float32))
    np.save(path.with_suffix(".states.npy"), states.astype(np.float32))
