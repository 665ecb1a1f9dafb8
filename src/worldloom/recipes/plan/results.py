"""Gathering every arm's trials into one table, the claims and the headline metrics."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from worldloom.recipes.plan.paths import FLOORS, STATE, TRIALS
from worldloom.recipes.runs import main_arm, read_runs
from worldloom.recipes.scores import scores_of
from worldloom.stats.claims import Claims, Kind
from worldloom.stats.constant import barely_varies, constant_doubt
from worldloom.store.pusht import PUSHER, VELOCITY

SUCCESSES = ("strict_any", "strict_last", "block_any", "block_last")
# By step 2 the pusher has lost its starting speed, and by step 5 it has seldom met a wall.
TELLING_STEPS = slice(2, 6)
SAME_MOVE = 0.5  # pixels a step
SAME_COST = 1e-4  # as a share of the cost


def read_trials(goals: pd.DataFrame, arms: list[str], seeds: list[int]) -> pd.DataFrame:
    """A row for each arm or floor, seed, effort and goal."""
    trials = read_runs(TRIALS, "trials.parquet", [*arms, *FLOORS], seeds)
    return trials.join(goals[["episode", "frame", "block_must_move"]], on="goal")


def plans_are_constant(trials: pd.DataFrame) -> bool:
    """Whether a planner moves the pusher alike, or expects one cost, whatever the goal.

    The second is how a constant model shows: its search then returns noise, so its moves vary.
    """
    paths = np.stack(list(trials.states)).reshape(len(trials), -1, VELOCITY.stop)
    moves = np.diff(paths[:, TELLING_STEPS, PUSHER], axis=1)
    costs = trials.expected_cost.to_numpy(float)
    return barely_varies(moves, SAME_MOVE) or barely_varies(costs, SAME_COST * np.abs(costs).mean())


def at_full_effort(trials: pd.DataFrame) -> pd.DataFrame:
    """The results table. `constant_plans` marks each run whose plans ignore the goal."""
    results = trials[trials.effort == 1].assign(constant_plans=False)
    for _, run in results[~results.arm.isin(FLOORS)].groupby(["arm", "seed"]):
        results.loc[run.index, "constant_plans"] = plans_are_constant(run)
    return results.drop(columns=["effort", "states"])


def pixel_arm(encoders: dict[str, str]) -> str | None:
    """The arm that the headline figure from pixels is about, given each arm's encoder."""
    arms = [arm for arm, encoder in encoders.items() if encoder != STATE]
    return main_arm(arms, "cjepa") if arms else None


def _state_arm(encoders: dict[str, str]) -> str | None:
    arms = [arm for arm, encoder in encoders.items() if encoder == STATE]
    return main_arm(arms, "state") if arms else None


def judge_claims(
    results: pd.DataFrame, encoders: dict[str, str], own: Sequence[str] = ()
) -> Claims:
    """`encoders` has each arm's, and `own` names the user's arms."""
    claims = Claims()

    def add(name: str, treatment: str, control: str, kind: Kind, *needs: str) -> None:
        claims.add(
            f"plan.{name}",
            "strict success at any step",
            "higher",
            scores_of(results, treatment, "strict_any"),
            scores_of(results, control, "strict_any"),
            doubt=constant_doubt(results, "plans", treatment, control),
            kind=kind,
            needs=needs,
        )

    add("state_beats_random", _state_arm(encoders) or "an arm on the state", "random", "floor")
    add("pixels_beats_random", pixel_arm(encoders) or "an arm on pixels", "random", "floor")
    seen = "state" if encoders.get("cjepa") == STATE else "pixels"
    add("masking_helps", "cjepa", "oc_jepa", "paper", f"plan.{seen}_beats_random")
    main = pixel_arm(encoders) or _state_arm(encoders)
    for arm in (arm for arm in own if main and arm != main):
        add(f"{arm}.beats_random", arm, "random", "floor")
        main_floor = (
            "plan.pixels_beats_random" if pixel_arm(encoders) else "plan.state_beats_random"
        )
        add(f"{arm}.beats_{main}", arm, str(main), "ours", main_floor, f"plan.{arm}.beats_random")
    return claims


def metrics(
    results: pd.DataFrame, encoders: dict[str, str], poses: pd.DataFrame
) -> dict[str, object]:
    """Shares of the goals, and the pose probe's errors for the main encoder."""
    rates = results.groupby("arm", sort=False)[list(SUCCESSES)].mean()
    headlines = {
        "success_state": _state_arm(encoders),
        "success_pixels": pixel_arm(encoders),
        "success_random": "random",
    }
    return {
        **{key: rates.strict_any[arm] for key, arm in headlines.items() if arm},
        **poses.filter(regex="^(?!guess_).*_error$").mean().to_dict(),
        "goals": results.goal.nunique(),
        "arms": rates.to_dict("index"),
    }
