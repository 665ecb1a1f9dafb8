"""Which settings of a score's test differ between two runs."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pandas as pd

from worldloom.evaluation.comparison.runs import Run
from worldloom.evaluation.settings import SETTINGS, Settings, differing, settings_of
from worldloom.pipeline.arms import overlaid
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import value_at
from worldloom.recipes.cdlam import definitions as cdlam
from worldloom.recipes.plan import results as plan
from worldloom.recipes.prm import results as prm
from worldloom.recipes.reason import results as reason

DEFINITIONS = {
    "reason": reason.DEFINITIONS,
    "plan": plan.DEFINITIONS,
    "cdlam": cdlam.DEFINITIONS,
    "prm": prm.DEFINITIONS,
}
# The output that holds the test items. Their names alone would not fix them: seeds reuse those.
TEST_DATA = {
    "reason": "data/reason/decoded",
    "plan": "data/plan/goals",
    "cdlam": "data/cdlam/clips",
    "prm": "data/prm/play",
}
Changed = dict[str, dict[str, Any]]  # by setting, its values in A and in B


def _from_params(recipe: str, run: Run, arm: str) -> Settings:
    """For results that store no settings: the arm's params, and hashes of whole outputs."""
    shared = run.params.get(recipe, {})
    params = {recipe: overlaid(shared, shared.get("arms", {}).get(arm) or {})}
    outs = run.builds[recipe].outs

    def value(key: str) -> Any:
        with suppress(WorldloomError):
            return value_at(params, key) or None  # an empty value is an absent one's default

    videos = outs.get("data/cdlam/videos")
    return {name: value(name) for name in DEFINITIONS[recipe].settings} | {
        reason.SPAN: (value("reason.predictor.history") or 1)
        * (value("reason.predictor.frameskip") or 1),
        reason.SLOTS: run.slots(recipe, arm),
        plan.CODE: outs.get("data/plan/task.json"),
        plan.VARIANT: value(f"plan.encoders.{value('plan.encoder')}.variant"),
        **dict.fromkeys([cdlam.VIDEOS, cdlam.ROBOT, cdlam.ACTIONS], videos),
    }


def changed_settings(
    recipe: str, first: Run, second: Run, before: pd.DataFrame, after: pd.DataFrame
) -> Callable[[str, str], Changed]:
    """A function of an arm and a score. `before` and `after` are the two runs' results."""
    if SETTINGS in before.attrs and SETTINGS in after.attrs:
        return lambda arm, score: differing(
            {"A": settings_of(before, arm, score), "B": settings_of(after, arm, score)}
        )
    data = TEST_DATA[recipe]
    if first.builds[recipe].outs.get(data) != second.builds[recipe].outs.get(data):
        raise WorldloomError(
            f"{first.name} and {second.name} were tested on different items ({data} differs), so "
            "their results cannot be paired"
        )
    return lambda arm, score: differing({
        side: DEFINITIONS[recipe].of(score, _from_params(recipe, run, arm))
        for side, run in (("A", first), ("B", second))
    })  # fmt: skip
