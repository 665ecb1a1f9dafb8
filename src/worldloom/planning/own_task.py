"""A task from a Gymnasium id or a user's class, whose starts are restored by replaying them."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from worldloom.pipeline.errors import WorldloomError
from worldloom.planning.collection import collect_play, random_actions
from worldloom.planning.replayed_env import ReplayedEnv
from worldloom.planning.task import Env, Probed, Task
from worldloom.planning.time_limits import find_time_limits
from worldloom.store.controls import Controls, open_sides
from worldloom.store.sequences import SequenceStore
from worldloom.worlds.play import PlayConfig

# Of a value that success ignores, in the ceiling's slot: a predictor standardises it, and so sees
# it, while the cost all but does not.
UNJUDGED_SCALE = 1e-3
BLIND_SHARE = 0.8  # of the error of guessing the mean
CHECKED_STEPS = 30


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
