"""Gathering every arm's trials into one table, the claims and the headline metrics."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from worldloom.recipes.plan.paths import FLOORS, STATE, TRIALS
from worldloom.recipes.runs import main_arm, read_runs
from worldloom.recipes.scores import scores_of
from worldloom.stats.claims import TRAINING_SEEDS, Claims, Kind
from worldloom.stats.constant import barely_varies, constant_doubt

SAME_ACTION = 0.02  # as a share of the largest
SAME_COST = 1e-4  # as a share of the cost


def error_columns(poses: pd.DataFrame) -> list[str]:
    return list(poses.filter(regex="^(?!guess_).*_error$"))


def success_columns(results: pd.DataFrame) -> list[str]:
    return list(results.filter(regex="_(any|last)$"))


def goal_groups(goals: pd.DataFrame) -> list[str]:
    return list(goals.select_dtypes(bool))


def read_trials(goals: pd.DataFrame, arms: list[str], seeds: list[int]) -> pd.DataFrame:
    """A row for each arm or floor, seed, effort and goal."""
    trials = read_runs(TRIALS, "trials.parquet", [*arms, *FLOORS], seeds)
    return trials.join(goals[["episode", "frame", *goal_groups(goals)]], on="goal")


def plans_are_constant(trials: pd.DataFrame) -> bool:
    """Whether a planner acts alike, or expects one cost, whatever the goal.

    The second is how a constant model shows: its search then returns noise, so its actions vary.
    """
    actions = np.array([np.stack(list(own)) for own in trials.actions])
    costs = trials.expected_cost.to_numpy(float)
    same_actions = barely_varies(actions, SAME_ACTION * np.abs(actions).max())
    return same_actions or barely_varies(costs, SAME_COST * np.abs(costs).mean())


def at_full_effort(trials: pd.DataFrame) -> pd.DataFrame:
    """The results table. `constant_plans` marks each run whose plans ignore the goal."""
    results = trials[trials.effort == 1].assign(constant_plans=False)
    for _, run in results[~results.arm.isin(FLOORS)].groupby(["arm", "seed"]):
        results.loc[run.index, "constant_plans"] = plans_are_constant(run)
    return results.drop(columns=["effort", "actions"])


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
    claims = Claims(recipe="plan")

    def add(name: str, treatment: str, control: str, kind: Kind, *needs: str) -> None:
        claims.add(
            f"plan.{name}",
            "strict success at any step",
            "higher",
            scores_of(results, treatment, "strict_any"),
            scores_of(results, control, "strict_any"),
            min_seeds=1 if kind == "floor" else TRAINING_SEEDS,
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
    results: pd.DataFrame,
    encoders: dict[str, str],
    poses: pd.DataFrame,
    learned: Sequence[str] = (),
) -> dict[str, object]:
    """Shares of the goals, and the pose probe's errors for the main encoder.

    The `learned` arms are those on VideoSAUR's slots.
    """
    rates = results.groupby("arm", sort=False)[success_columns(results)].mean()
    headlines = {
        "success_state": _state_arm(encoders),
        "success_pixels": pixel_arm(encoders),
        "success_learned": main_arm(list(learned), "cjepa") if learned else None,
        "success_random": "random",
    }
    return {
        **{key: rates.strict_any[arm] for key, arm in headlines.items() if arm},
        **poses[error_columns(poses)].mean().to_dict(),
        "goals": results.goal.nunique(),
        "arms": rates.to_dict("index"),
    }
