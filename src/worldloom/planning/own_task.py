"""A task from a Gymnasium id or a user's class, whose starts are reached by replaying play."""

import random
from collections.abc import Callable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box, flatten

from worldloom.data.sources.video import resized
from worldloom.data.store.controls import Controls, action_in, open_sides
from worldloom.data.store.sequences import SequenceStore
from worldloom.data.worlds.play import POLICY, PlayConfig, write_play
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.plugins import OwnClass, shape_of
from worldloom.pipeline.progress import progress
from worldloom.planning.task import Env, Moment, Probed, Task, seed_of

SAME_STATE = 1e-3  # as a share of a value, or at least this much: states are stored in 32 bits

OVERSHOOT = 1.25  # so that a bound, where good plans often lie, is tried too
SMOOTHING = 0.3  # the share of the last action that is kept
MIN_FRAMES = 16  # of an episode that ends by itself
TRIES = 20  # seeds for one episode

PLAYS = 8  # of an episode, at most, to find its time limit
SAME_ENDS = 3  # so many different plays do not end on one step by chance
HOLD = 4  # the mean steps for which those plays keep to one action

# Of a value that success ignores, in the ceiling's slot: a predictor standardises it, and so sees
# it, while the cost all but does not.
UNJUDGED_SCALE = 1e-3
BLIND_SHARE = 0.8  # of the error of guessing the mean
CHECKED_STEPS = 30


class ReplayedEnv(Env):
    """Once it has `ended`, it stays as it is."""

    def __init__(self, own: Any, size: tuple[int, int]) -> None:
        self.own = own
        self.size = size
        self.ended = False

    def reset(self, seed: int) -> None:
        self.own.reset(seed)
        self.ended = False

    def restore(self, moment: Moment) -> None:
        self.reset(moment.seed)
        if hasattr(self.own, "restore"):
            self.own.restore(moment.state.copy())
            return
        for action in moment.actions:
            self.step(action)
        if not np.allclose(self.state(), moment.state, SAME_STATE, SAME_STATE):
            raise WorldloomError(
                f"plan.task does not replay alike: seed {moment.seed} and {len(moment.actions)} "
                "recorded actions do not give the recorded state. An episode's name must end in "
                "the seed that it was reset with, and its actions must be of the action space."
            )

    def as_taken(self, action: np.ndarray) -> np.ndarray:
        """The stored form (A,) of what `step` gives the environment for this action."""
        space = self.own.action_space
        return np.array(flatten(space, action_in(space, action)), np.float32)

    def step(self, action: np.ndarray) -> None:
        if not self.ended:
            self.ended = bool(self.own.step(action_in(self.own.action_space, action)))

    def state(self) -> np.ndarray:
        return np.array(self.own.state(), np.float32).ravel()

    def render(self) -> np.ndarray:
        frame = self.own.render()
        if not isinstance(frame, np.ndarray) or frame.shape[2:] != (3,) or frame.dtype != np.uint8:
            raise WorldloomError(f"cannot render: it gives {shape_of(frame)}, not (H, W, 3) uint8")
        return np.array(resized(frame, self.size))


def random_actions(controls: Controls, hold: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Each aim is kept for about `hold` steps."""
    low, high = controls.span
    share = np.zeros(controls.action_dim)
    while True:
        aim = rng.uniform(-OVERSHOOT, OVERSHOOT, controls.action_dim)
        for _ in range(rng.integers(1, 2 * hold)):
            share = (SMOOTHING * share + (1 - SMOOTHING) * aim).clip(-1, 1)
            action = aim == aim.max() if controls.discrete else low + (high - low) * (share + 1) / 2
            yield action.astype(np.float32)


def _policy_actions(env: ReplayedEnv, name: str, seed: int) -> Iterator[np.ndarray]:
    random.seed(seed)
    np.random.seed(seed)
    own = OwnClass.named(name, POLICY)
    policy = own.make({}, {})
    space = env.own.action_space
    while True:
        with own.trying("its call"):
            action: Any = policy(getattr(env.own, "observation", env.state()))
            action = np.asarray(action).reshape(space.shape)
            is_box = isinstance(space, Box)
            if not (np.isfinite(action).all() if is_box else action.item() in space):
                raise own.refusal(f"gives {action}, which is not an action of {space}")
        yield np.array(action.ravel() if is_box else flatten(space, action), np.float32)


def _episode(
    env: ReplayedEnv, actions: Iterator[np.ndarray], config: PlayConfig
) -> list[np.ndarray]:
    """Frames, states and the actions as they were taken, up to the frame after which it ends."""
    rows: list[tuple[np.ndarray, np.ndarray, list[np.ndarray]]] = []
    while len(rows) < config.frames and not env.ended:
        rows.append((env.render(), env.state(), block := []))
        for _ in range(config.steps_per_frame):
            block.append(env.as_taken(next(actions)))
            env.step(block[-1])
    return [np.array(part) for part in zip(*rows, strict=True)]


def collect_play(
    env: ReplayedEnv, controls: Controls, folder: Path, config: PlayConfig, seed: int
) -> None:
    """Each video is named by its seed. One that ends too soon is played again with another."""
    rng = np.random.default_rng(seed)
    seeds = iter(rng.choice(2**31, config.episodes * TRIES, replace=False).tolist())
    least = min(MIN_FRAMES, config.frames)
    for _ in progress(range(config.episodes), "playing", "episode"):
        for own in (next(seeds) for _ in range(TRIES)):
            env.reset(own)
            actions = random_actions(controls, config.hold, np.random.default_rng(own))
            if config.policy:
                actions = _policy_actions(env, config.policy, own)
            frames, states, taken = _episode(env, actions, config)
            if len(frames) >= least:
                break
        else:
            raise WorldloomError(
                f"plan.task ended before {least} frames in {TRIES} episodes running. Lower "
                "plan.world.steps_per_frame, raise any time limit of its own in plan.options, or "
                "give a plan.world.policy that lasts longer."
            )
        write_play(folder / f"play/{own}.mp4", config, frames, states, taken)


def _ends_at(env: ReplayedEnv, start: Moment, actions: Iterator[np.ndarray]) -> int | None:
    env.restore(start)
    for step, action in enumerate(actions, 1):
        env.step(action)
        if env.ended:
            return step
    return None


def _longest_play(
    env: ReplayedEnv, controls: Controls, start: Moment, recorded: np.ndarray, steps: int
) -> tuple[int, bool] | None:
    """Its length, and whether the clock ended it. None if one outlasts the `steps`."""
    ends, truncations = [], set()
    for play in range(PLAYS):
        drawn = random_actions(controls, HOLD, np.random.default_rng([start.seed, play]))
        end = _ends_at(env, start, islice(drawn if play else chain(recorded, drawn), steps))
        if end is None:
            return None
        ends.append(end)
        if getattr(env.own, "truncated", False):
            truncations.add(end)
    # Truncations at different steps have another cause, such as leaving the field.
    return max(ends), truncations == {max(ends)} or ends.count(max(ends)) >= SAME_ENDS


def find_time_limits(
    env: ReplayedEnv, controls: Controls, truth: SequenceStore, names: list[str], beyond: int
) -> dict[str, int]:
    """The steps after which the environment ends each episode, found by playing it on.

    Nothing declares such a limit. It may come from a wrapper or from the environment, differ from
    seed to seed, lie past the end of the recorded play, and be reported as `truncated` or as any
    other end. An episode in which every play ended before its clock takes the limit of the others.
    """
    longest = {}
    for name in names:
        recorded = truth.sequence(name, "actions")[:].reshape(-1, controls.action_dim)
        start = Moment(seed_of(name), recorded[:0], truth.sequence(name, "states")[:1][0])
        if found := _longest_play(env, controls, start, recorded, len(recorded) + beyond):
            longest[name] = found
    limits = sorted(steps for steps, timed in longest.values() if timed)
    return {
        name: next(limit for limit in limits if limit >= steps)
        for name, (steps, _) in longest.items()
        if limits and limits[-1] >= steps
    }


class OwnTask(Task):
    """`make` gives an object that meets `worldloom.Task`."""

    units = "those of the state"

    def __init__(self, name: str, make: Callable[[], Any], success_rule: str) -> None:
        self.name = name
        self.make = make
        self.success_rule = success_rule
        self.own = make()
        self.own.reset(0)
        state = np.ravel(self.own.state())
        self.state_dim = len(state)
        self.judged = list(getattr(self.own, "judged", range(len(state))))
        self.controls = Controls.of(self.own.action_space, len(self.proprio(state)))

    def env(self, size: tuple[int, int]) -> Env:
        return ReplayedEnv(self.make(), size)

    def collect(self, folder: Path, config: PlayConfig, seed: int) -> None:
        collect_play(ReplayedEnv(self.own, (config.size,) * 2), self.controls, folder, config, seed)

    def successes(self, states: np.ndarray, goals: np.ndarray) -> dict[str, np.ndarray]:
        met = np.vectorize(self.own.success, [bool], signature="(s),(s)->()")
        return {"strict": met(states, goals)}

    def proprio(self, states: np.ndarray) -> np.ndarray:
        """A model needs at least one value, so a task with none gives it a 0."""
        read = getattr(self.own, "proprio", lambda state: ())
        return np.apply_along_axis(
            lambda state: np.array(np.ravel(read(state)).tolist() or [0], np.float32), -1, states
        )

    def state_slots(self, states: np.ndarray) -> np.ndarray:
        scales = np.full(self.state_dim, UNJUDGED_SCALE, np.float32)
        scales[self.judged] = 1
        return (scales * states)[..., None, :].astype(np.float32)

    def probed(self) -> list[Probed]:
        def errors(guesses: np.ndarray, states: np.ndarray) -> dict[str, float]:
            return {"state_error": np.linalg.norm(guesses - states[:, self.judged], axis=1).mean()}

        return [Probed(lambda states: states[:, self.judged], errors)]

    def is_blind(self, errors: Mapping[str, float]) -> bool:
        return errors["state_error"] > BLIND_SHARE * errors["guess_state_error"]

    def controls_after(self, actions: np.ndarray) -> Controls:
        """Where a box has no bound, plans go as far as the play did: a model knows no more."""
        if not self.controls.bounds:
            return self.controls
        space = self.own.action_space
        played = np.clip([actions.min(0), actions.max(0)], space.low.ravel(), space.high.ravel())
        bounds = np.where(open_sides(space), played, self.controls.bounds)
        return self.controls.model_copy(update={"bounds": tuple(bounds.tolist())})

    def time_limits(self, truth: SequenceStore, names: list[str], beyond: int) -> dict[str, int]:
        return find_time_limits(ReplayedEnv(self.own, (0, 0)), self.controls, truth, names, beyond)

    def check(self, config: PlayConfig) -> None:
        """A used environment and a new one must give one path, and pictures that change."""
        size = config.size, config.size
        plays = random_actions(self.controls, config.hold, np.random.default_rng(0))
        actions = [next(plays) for _ in range(CHECKED_STEPS)]
        used = ReplayedEnv(self.own, size)
        paths = []
        for env, seed in ((used, 2), (used, 1), (ReplayedEnv(self.make(), size), 1)):
            env.reset(seed)
            first = env.render()
            paths.append([env.state()])
            for action in actions:
                env.step(action)
                paths[-1].append(env.state())
        if not np.allclose(paths[1], paths[2], rtol=1e-5, atol=1e-6):
            raise WorldloomError(
                "does not replay alike: one seed and the same actions gave other states, so a "
                "goal's start could not be restored. Draw all its randomness from reset's seed."
            )
        if not np.allclose(paths[2][0], paths[2][-1]) and np.array_equal(first, env.render()):
            raise WorldloomError("cannot render: its picture stays the same as its state changes")
        self.successes(paths[2][0], paths[2][-1])
