"""One recipe's results in two runs: each score's difference, and whether it earns a verdict."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from worldloom.evaluation.claims import MIN_EPISODES, TRAINING_SEEDS, Claim, Claims, advice
from worldloom.evaluation.comparison.runs import RESULTS, Run, changed_params
from worldloom.evaluation.evidence import Evidence, Rerun, override
from worldloom.evaluation.measures import constant_doubt
from worldloom.evaluation.scores import Scores
from worldloom.evaluation.settings import SETTINGS, Settings, differing, settings_of, with_values
from worldloom.pipeline.arms import overlaid
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import value_at
from worldloom.recipes.cdlam import definitions as cdlam
from worldloom.recipes.papers import Column, ours_in, read_papers
from worldloom.recipes.plan import results as plan
from worldloom.recipes.prm import results as prm
from worldloom.recipes.reason import results as reason
from worldloom.recipes.runs import scores_of


@dataclass(frozen=True)
class Recipe:
    """The first of the `leads` that both runs have for the main `arm`, under one test, says whether
    a change helped. It is fixed here so that no score is chosen for the way that it fell.
    """

    arm: str
    leads: tuple[str, ...]
    others: tuple[str, ...] = ()

    @property
    def scores(self) -> tuple[str, ...]:
        return *self.leads, *self.others


RECIPES = {
    "reason": Recipe(
        "cjepa",
        ("counterfactual_per_question", "future_error", "pixel_error"),
        (
            "hit_error",
            "edited_error",
            "influence_auroc",
            "counterfactual_per_option",
            "predictive_per_question",
            "descriptive",
            "overall",
        ),
    ),
    "plan": Recipe("cjepa", ("strict_any",), ("block_any",)),
    "cdlam": Recipe(
        "cdlam",
        ("recorded_fdce", "own_fdce"),
        ("recorded_object_error", "few_labels_r2", "zero_response", "rank_correlation"),
    ),
    "prm": Recipe("prm_stable", ("player_error", "model_changed_l2"), ("steering_success",)),
}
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
BETTER, WORSE = "B is better", "A is better"
VERDICTS = {"supported": BETTER, "refuted": WORSE, "inconclusive": "inconclusive"}
NO_VERDICT = "no verdict"
TEST_CHANGED = "the test changed"


@dataclass(frozen=True)
class Difference:
    """B minus A, bounded at 95%. A `doubt` is why there is no verdict, whatever the interval.

    The next two fields are as in a claim. `advice` says what would settle it.
    """

    arm: str
    score: str
    better: str
    a: float
    b: float
    difference: float
    low: float | None
    high: float | None
    episodes: int
    seeds: int
    verdict: str
    doubt: str
    no_change_beyond: float | None = None
    to_settle: Evidence | None = None
    advice: str = ""

    @property
    def is_no_change(self) -> bool:
        return self.verdict == "inconclusive" and self.no_change_beyond is not None

    @property
    def margin_in_words(self) -> str:
        margin = self.no_change_beyond or 0
        is_share = read_papers().columns[self.score].percent
        return f"{100 * margin:g} points" if is_share else f"{margin:.3g}"


def _from_params(recipe: str, run: Run, arm: str) -> Settings:
    """For results that store no settings: the arm's params, and hashes of whole outputs."""
    shared = run.params.get(recipe, {})
    params = {recipe: overlaid(shared, shared.get("arms", {}).get(arm) or {})}
    outs = run.builds[recipe].hashes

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


def _changed_settings(
    recipe: str, first: Run, second: Run, before: pd.DataFrame, after: pd.DataFrame
) -> Callable[[str, str], Changed]:
    """A function of an arm and a score. `before` and `after` are the two runs' results."""
    if SETTINGS in before.attrs and SETTINGS in after.attrs:
        return lambda arm, score: differing(
            {"A": settings_of(before, arm, score), "B": settings_of(after, arm, score)}
        )
    data = TEST_DATA[recipe]
    if first.builds[recipe].hashes.get(data) != second.builds[recipe].hashes.get(data):
        raise WorldloomError(
            f"{first.name} and {second.name} were tested on different items ({data} differs), so "
            "their results cannot be paired"
        )
    return lambda arm, score: differing({
        side: DEFINITIONS[recipe].of(score, _from_params(recipe, run, arm))
        for side, run in (("A", first), ("B", second))
    })  # fmt: skip


def _says_constant(claim: Claim, arm: str, column: Column, leads: bool) -> bool:
    """Whether the note says so of this arm. Only a lead score falls with outputs of any kind."""
    sides = {claim.treatment.name, claim.control.name}
    words = set(re.findall(r"[\w-]+", re.sub(r"constant.velocity", "", claim.note)))
    about_arm = arm in (sides & words or sides)
    return about_arm and "constant" in words and (leads or column.outputs in words)


def _doubt(
    results: pd.DataFrame, claims: list[Claim], arm: str, column: Column, leads: bool
) -> str:
    """What is wrong with one run, as a clause."""
    verdicts = {claim.id: claim.verdict for claim in claims}
    if constant_doubt(results, column.outputs, arm) or any(
        _says_constant(claim, arm, column, leads) for claim in claims
    ):
        return f"the outputs of {arm} are constant"
    for floor in column.floors(claims, ours_in(results), arm):
        if verdicts.get(floor) != "supported":
            return f"the floor {floor} is {verdicts.get(floor, 'not tested')}"
    return ""


def _unpaired_row(
    score: str, better: str, new: Scores, old: Scores, changed: Changed
) -> Difference:
    """Each run's own figure. An interval would suggest that the two measure one thing."""
    a, b = old.estimate().value, new.estimate().value
    episodes, seeds = min(old.values.shape, new.values.shape)
    doubt = f"{TEST_CHANGED} ({with_values(changed, 'in')})"
    return Difference(
        new.name, score, better, a, b, b - a, None, None, episodes, seeds, NO_VERDICT, doubt
    )


class Pair:
    """One recipe's results in two runs, on the training seeds that both have."""

    def __init__(self, recipe: str, first: Run, second: Run) -> None:
        self.recipe, self.first, self.second = recipe, first, second
        path = RESULTS.format(recipe)
        self.differs = first.builds[recipe].hashes[path] != second.builds[recipe].hashes[path]
        self._sides: dict[tuple[str, str], tuple[Scores, Scores]] = {}

    @cached_property
    def results(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        before, after = (run.results(self.recipe) for run in (self.first, self.second))
        if not set(before.seed) & set(after.seed):
            raise WorldloomError(
                f"{self.recipe}: {self.first.name} and {self.second.name} have no training seed "
                "in common"
            )
        return before[before.seed.isin(after.seed)], after[after.seed.isin(before.seed)]

    @cached_property
    def _claims(self) -> list[list[Claim]]:
        return [run.claims(self.recipe) for run in (self.first, self.second)]

    @cached_property
    def changed_settings(self) -> Callable[[str, str], Changed]:
        return _changed_settings(self.recipe, self.first, self.second, *self.results)

    @property
    def arms(self) -> list[str]:
        before, after = self.results
        return list(before.arm[before.arm.isin(after.arm)].unique())

    def sides(self, arm: str, score: str) -> tuple[Scores, Scores]:
        """B's, and then A's."""
        if (arm, score) not in self._sides:
            old, new = (scores_of(results, arm, score) for results in self.results)
            self._sides[arm, score] = new, old
        return self._sides[arm, score]

    def scores(self, arm: str) -> list[str]:
        """Those that both runs have."""
        every = RECIPES[self.recipe].scores
        return [s for s in every if not any(side.values.empty for side in self.sides(arm, s))]

    def has_changed(self, arm: str) -> bool:
        sides = (self.sides(arm, score) for score in RECIPES[self.recipe].scores)
        return not all(new.values.equals(old.values) for new, old in sides)

    def same_test(self, arm: str, score: str) -> bool:
        return score in self.scores(arm) and not self.changed_settings(arm, score)

    def lead(self, arm: str) -> str | None:
        leads = [s for s in self.scores(arm) if s in RECIPES[self.recipe].leads]
        shown = (s for s in leads if reason.SLOTS not in self.changed_settings(arm, s))
        return min(shown, key=lambda score: not self.same_test(arm, score), default=None)

    def _doubts(self, arm: str, score: str, claim: Claim) -> list[str]:
        column, leads = read_papers().columns[score], score == self.lead(arm)
        of_a, of_b = (
            _doubt(results, claims, arm, column, leads)
            for results, claims in zip(self.results, self._claims, strict=True)
        )
        if of_a and of_a == of_b:
            doubts = [f"{of_a} in both runs"]
        else:
            doubts = [f"{d} in {side}" for side, d in (("A", of_a), ("B", of_b)) if d]
        if claim.n < MIN_EPISODES:
            doubts.append(f"there are under {MIN_EPISODES} test episodes")
        if claim.seeds < TRAINING_SEEDS and not doubts:
            seeds = f"{self.recipe}.seeds: {list(range(TRAINING_SEEDS))}"
            doubts.append(f"both runs need {TRAINING_SEEDS} training seeds ({seeds})")
        return doubts

    def _for_both(self, claim: Claim) -> Claim:
        """With a command that gives each run the evidence that would settle it."""
        if not (wanted := claim.to_settle):
            return claim
        more = Rerun(self.recipe, self.second.params).command(wanted, claim.seeds, claim.n)
        changes = changed_params(self.first.params, self.second.params)
        scalars = all(
            len(values) == 2 and not any(isinstance(v, dict) for v in values.values())
            for values in changes.values()
        )
        if more and changes and scalars and f"{self.recipe}.seeds" not in changes:
            runs = (
                " ".join([more, *(override(key, values[side]) for key, values in changes.items())])
                for side in "ab"
            )
            more = " && ".join([*runs, "worldloom compare"])
        elif more:
            more += "  # for each of the two runs"
        return replace(claim, to_settle=replace(wanted, command=more))

    def row(
        self, arm: str, score: str, widening: float = 1, peers: Sequence[Scores] = ()
    ) -> Difference | None:
        """None if a run lacks the score, or has it in other units, in which it would mislead."""
        if score not in self.scores(arm):
            return None
        column = read_papers().columns[score]
        new, old = self.sides(arm, score)
        better = column.better or "lower"
        if changed := self.changed_settings(arm, score):
            in_other_units = reason.SLOTS in changed
            return None if in_other_units else _unpaired_row(score, better, new, old, changed)
        claims = Claims()
        claims.add(score, column.title, better, new.among(peers), old, widening=widening)
        for claim in map(self._for_both, claims.judged):
            row = Difference(
                arm, score, better, claim.control.value, claim.treatment.value, claim.difference,
                claim.low, claim.high, claim.n, claim.seeds, VERDICTS[claim.verdict], "",
            )  # fmt: skip
            if doubts := self._doubts(arm, score, claim):
                return replace(row, verdict=NO_VERDICT, doubt=" and ".join(doubts))
            return replace(
                row,
                no_change_beyond=claim.no_change_beyond,
                to_settle=claim.to_settle,
                advice=advice(claim),
            )
        return None
