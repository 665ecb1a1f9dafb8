"""Writing scripted Push-T play as a folder of videos."""

from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from pydantic import Field, NonNegativeInt, PositiveInt

from worldloom.pipeline.params import MAX_SIDE, Section
from worldloom.pipeline.progress import progress
from worldloom.store.folders import write_json
from worldloom.store.video_files import write_video
from worldloom.worlds.pusht.collector import everything_moving, play
from worldloom.worlds.pusht.simulator import Simulator

STEPS_PER_SECOND = 10


class PushTConfig(Section):
    episodes: int = Field(ge=3)
    frames: int = Field(ge=2)
    steps_per_frame: PositiveInt
    size: int = Field(ge=32, le=MAX_SIDE, multiple_of=2)
    moving_clips: NonNegativeInt


def _write_episode(
    folder: Path, index: int, config: PushTConfig, rng: np.random.Generator
) -> float:
    """Returns the share of steps with contact, or NaN for a clip in which everything moves."""
    simulator = Simulator((config.size, config.size))
    skip = config.steps_per_frame
    fps = STEPS_PER_SECOND / skip
    if index >= config.episodes:
        write_video(
            folder / f"moving/{index:05d}.mp4",
            everything_moving(simulator, config.frames, rng),
            fps,
            crf=10,
        )
        return np.nan
    played = play(simulator, config.frames * skip, rng)
    path = folder / f"play/{index:05d}.mp4"
    write_video(path, simulator.render(played.states[::skip]), fps, crf=10)
    np.save(
        path.with_suffix(".actions.npy"),
        played.actions.reshape(config.frames, -1).astype(np.float32),
    )
    np.save(path.with_suffix(".states.npy"), played.states[::skip].astype(np.float32))
    return float(played.touched.mean())


def write_pusht(folder: Path, config: PushTConfig, seed: int) -> None:
    count = config.episodes + config.moving_clips
    written = Parallel(n_jobs=-1, return_as="generator")(
        delayed(_write_episode)(folder, index, config, rng)
        for index, rng in enumerate(np.random.default_rng(seed).spawn(count))
    )
    rate = float(np.nanmean(list(progress(written, "playing Push-T", "episode", count))))
    write_json(folder / "contact.json", {"contact_rate": rate})
    print(f"The pusher touches the block in {rate:.0%} of steps.")
