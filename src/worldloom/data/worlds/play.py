"""Collecting play: its settings and files, and drawing without a screen."""

import os
from pathlib import Path

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from worldloom.data.store.video_files import write_video
from worldloom.pipeline.params import MAX_SIDE, Section

STEPS_PER_SECOND = 10  # for playback
CRF = 10
POLICY = (
    "A policy is made as Name(), once an episode, and called on an observation to give an action."
)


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


def run_headless() -> None:
    """Call it before importing an environment, or SDL prints an error for each absent device."""
    # Not `dummy` first: it has no OpenGL, and some environments take it to mean "draw nothing".
    os.environ.setdefault("SDL_VIDEODRIVER", "offscreen,dummy")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
