"""Scripted, contact-rich Push-T play, written as a folder of videos."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from worldloom.data.store.controls import ARENA, CENTRE_OF_GRAVITY, PUSHER, on_block
from worldloom.data.store.folders import write_json
from worldloom.data.store.video_files import write_video
from worldloom.data.worlds.play import CRF, PlayConfig, write_play
from worldloom.data.worlds.pusht.clutter import Clutter
from worldloom.data.worlds.pusht.simulator import Simulator
from worldloom.pipeline.progress import progress

MIDDLE = ARENA / 2
ROAMING = 110  # further than this from the middle, the block is pushed back
CLEARANCE = 105  # from the block's centre, at which the pusher passes round it
PUSH_SHARE = 0.7
REACH = (12, 48)  # of an action, like that of people's demonstrations
NOISE = 3
MARGIN = 25  # keeps the whole pusher in the picture


@dataclass(frozen=True)
class Play:
    """The `states` (T, 7) in which the `actions` (T, 2) were taken, and whether they `touched`."""

    states: np.ndarray
    actions: np.ndarray
    touched: np.ndarray


def _complex(point: np.ndarray) -> complex:
    return complex(point[0], point[1])


def _unit(vector: complex) -> complex:
    return vector / max(abs(vector), 1e-9)


def random_state(rng: np.random.Generator) -> np.ndarray:
    state = np.array([0, 0, 0, 0, rng.uniform(0, 2 * np.pi), 0, 0])
    state[2:4] = MIDDLE + rng.uniform(-80, 80, 2) - on_block(state, CENTRE_OF_GRAVITY)
    bearing = rng.uniform(0, 2 * np.pi)
    state[PUSHER] = on_block(state, CENTRE_OF_GRAVITY) + CLEARANCE * np.array(
        [np.cos(bearing), np.sin(bearing)]
    )
    return state


def _heading(state: np.ndarray, rng: np.random.Generator) -> complex:
    """Where the next stroke goes: through the block, or round it."""
    pusher = _complex(state[PUSHER])
    centre = _complex(on_block(state, CENTRE_OF_GRAVITY))
    outward = centre - complex(MIDDLE, MIDDLE)
    side = pusher - centre
    behind = np.angle(outward / _unit(side))
    must_circle = abs(outward) > ROAMING and abs(behind) > 1.2
    if not must_circle and rng.random() < PUSH_SHARE:
        on_bar = rng.random() < 0.5
        point = rng.uniform([-60, 0], [60, 30]) if on_bar else rng.uniform([-15, 30], [15, 120])
        return _unit(_complex(on_block(state, point)) - pusher)
    turn = 0.8 * np.sign(behind) if must_circle else rng.normal(0, 1)
    return _unit(centre + CLEARANCE * _unit(side) * np.exp(1j * turn) - pusher)


def play(simulator: Simulator, steps: int, rng: np.random.Generator) -> Play:
    simulator.restore(random_state(rng))
    rows = []
    stroke = 0j
    action = 0j
    left = 0
    for _ in range(steps):
        state = simulator.state()
        if not left:
            stroke = rng.uniform(*REACH) * _heading(state, rng)
            left = int(rng.integers(4, 11))
        action, left = 0.3 * action + 0.7 * stroke, left - 1
        target = state[PUSHER] + [action.real, action.imag] + rng.normal(0, NOISE, 2)
        taken = target.clip(MARGIN, ARENA - MARGIN) - state[PUSHER]
        rows.append((state, taken, simulator.push(taken)))
    return Play(*map(np.array, zip(*rows, strict=True)))


def everything_moving(simulator: Simulator, frames: int, rng: np.random.Generator) -> np.ndarray:
    """Frames in which pusher, block and the drawn goal drift apart from each other.

    An encoder that groups by motion would otherwise take the goal for background.
    """
    phases = rng.uniform(0, 2 * np.pi, 8) + rng.uniform(-0.25, 0.25, 8) * np.arange(frames)[:, None]
    poses = MIDDLE + np.sin(phases) * [220, 220, 130, 130, 0, 130, 130, 0]
    poses[:, [4, 7]] = phases[:, [4, 7]]
    images = []
    for pose in poses:
        simulator.goal_pose = pose[5:]
        images.append(simulator.render(np.pad(pose[:5], (0, 2))[None])[0])
    return np.stack(images)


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
