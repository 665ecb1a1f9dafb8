"""Gathering every arm's trials into one table, the claims and the headline metrics."""

import pandas as pd

from worldloom.recipes.plan.paths import FLOORS, STATE, TRIALS
from worldloom.recipes.runs import main_arm, read_runs
from worldloom.recipes.scores import scores_of
from worldloom.stats.claims import Claims

SUCCESSES = ("strict_any", "strict_last", "block_any", "block_last")


def read_trials(goals: pd.DataFrame, arms: list[str], seeds: list[int]) -> pd.DataFrame:
    """A row for each arm or floor, seed, effort and goal."""
    trials = read_runs(TRIALS, "trials.parquet", [*arms, *FLOORS], seeds)
    return trials.join(goals[["episode", "frame", "block_must_move"]], on="goal")


def at_full_effort(trials: pd.DataFrame) -> pd.DataFrame:
    return trials[trials.effort == 1].drop(columns=["effort", "states"])


def pixel_arm(encoders: dict[str, str]) -> str | None:
    """The arm that the headline figure from pixels is about, given each arm's encoder."""
    arms = [arm for arm, encoder in encoders.items() if encoder != STATE]
    return main_arm(arms, "cjepa") if arms else None


def _state_arm(encoders: dict[str, str]) -> str | None:
    arms = [arm for arm, encoder in encoders.items() if encoder == STATE]
    return main_arm(arms, "state") if arms else None


def judge_claims(results: pd.DataFrame, encoders: dict[str, str]) -> Claims:
    claims = Claims()
    for name, treatment, control in (
        ("state_beats_random", _state_arm(encoders) or "an arm on the state", "random"),
        ("pixels_beats_random", pixel_arm(encoders) or "an arm on pixels", "random"),
        ("masking_helps", "cjepa", "oc_jepa"),
    ):
        sides = (scores_of(results, arm, "strict_any") for arm in (treatment, control))
        claims.add(f"plan.{name}", "strict success at any step", "higher", next(sides), next(sides))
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
