"""Writing scripted Push-T play as a folder of videos."""

from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from worldloom.pipeline.progress import progress
from worldloom.store.folders import write_json
from worldloom.store.video_files import write_video
from worldloom.worlds.play import CRF, PlayConfig, write_play
from worldloom.worlds.pusht.clutter import Clutter
from worldloom.worlds.pusht.collector import everything_moving, play
from worldloom.worlds.pusht.simulator import Simulator


def _write_episode(
    folder: Path, index: int, config: PlayConfig, rng: np.random.Generator, cluttered: bool
) -> float:
    """Returns the share of steps with contact, or NaN for a clip in which everything moves."""
    simulator = Simulator((config.size, config.size))
    skip = config.steps_per_frame
    if index >= config.episodes:
        write_video(
            folder / f"moving/{index:05d}.mp4",
            everything_moving(simulator, config.frames, rng),
            config.fps,
            crf=CRF,
        )
        return np.nan
    played = play(simulator, config.frames * skip, rng)
    states = played.states[::skip]
    if cluttered:
        clutter = Clutter((config.size, config.size), index)
        frames = np.stack([clutter.frame(state, skip * row) for row, state in enumerate(states)])
    else:
        frames = simulator.render(states)
    write_play(folder / f"play/{index:05d}.mp4", config, frames, states, played.actions)
    return float(played.touched.mean())


def write_pusht(folder: Path, config: PlayConfig, seed: int, cluttered: bool = False) -> None:
    count = config.episodes + (0 if cluttered else config.moving_clips)
    written = Parallel(n_jobs=-1, return_as="generator")(
        delayed(_write_episode)(folder, index, config, rng, cluttered)
        for index, rng in enumerate(np.random.default_rng(seed).spawn(count))
    )
    rate = float(np.nanmean(list(progress(written, "playing Push-T", "episode", count))))
    write_json(folder / "contact.json", {"contact_rate": rate})
    print(f"The pusher touches the block in {rate:.0%} of steps.")
