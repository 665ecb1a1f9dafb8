"""Finding by trial when an environment's own clock ends an episode.

Nothing declares such a limit. It may come from a wrapper or from the environment, differ from seed
to seed, lie past the end of the recorded play, and be reported as `truncated` or as any other end.
"""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from worldloom.planning.collection import random_actions
from worldloom.planning.replayed_env import ReplayedEnv
from worldloom.planning.task import Moment, seed_of
from worldloom.store.controls import Controls
from worldloom.store.sequences import SequenceStore

PLAYS = 8  # of an episode, at most
SAME_ENDS = 3  # so many different plays do not end on one step by chance
HOLD = 4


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
    """An episode in which every play ended before its clock takes the limit of the others."""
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
