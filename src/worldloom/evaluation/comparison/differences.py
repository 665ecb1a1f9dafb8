"""Paired differences between two runs of one recipe, and which of them earn a verdict."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from worldloom.evaluation.claims import MIN_EPISODES, TRAINING_SEEDS, Claim, Claims, Scores
from worldloom.evaluation.comparison.runs import Run
from worldloom.evaluation.comparison.settings import Changed, changed_settings
from worldloom.evaluation.measures import constant_doubt
from worldloom.evaluation.settings import with_values
from worldloom.pipeline.errors import WorldloomError
from worldloom.recipes.papers import Column, read_papers
from worldloom.recipes.reason.results import SLOTS
from worldloom.recipes.runs import main_arm, scores_of


@dataclass(frozen=True)
class Recipe:
    """The first of the `leads` that both runs have for the main `arm`, under one test, says whether
    a change helped. It is fixed here so that no score is chosen for the way that it fell.
    """

    arm: str
    leads: tuple[str, ...]
    others: tuple[str, ...] = ()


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
    "prm": Recipe("prm_stable", ("model_changed_l2",)),
}
VERDICTS = {"supported": "B is better", "refuted": "A is better", "inconclusive": "inconclusive"}
NO_VERDICT = "no verdict"
TEST_CHANGED = "the test changed"


@dataclass(frozen=True)
class Difference:
    """B minus A, bounded at 95%. A `doubt` is why there is no verdict, whatever the interval."""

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


@dataclass(frozen=True)
class ChangedSetting:
    """A setting that is `a` in A and `b` in B, and the arms and scores whose test it defines."""

    setting: str
    a: Any
    b: Any
    arms: list[str]
    scores: list[str]


@dataclass(frozen=True)
class Differences:
    """`rows` are those of the arms whose results changed. The `lead` is one of them."""

    lead: Difference | None
    rows: list[Difference]
    test_changes: list[ChangedSetting]
    unchanged: list[str]
    notes: list[str]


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
    for floor in column.needs:
        if verdicts.get(floor) != "supported":
            return f"the floor {floor} is {verdicts.get(floor, 'not tested')}"
    return ""


def _row(recipe: str, arm: str, claim: Claim, doubt_of_a: str, doubt_of_b: str) -> Difference:
    if doubt_of_a and doubt_of_a == doubt_of_b:
        doubts = [f"{doubt_of_a} in both runs"]
    else:
        doubts = [f"{d} in {side}" for side, d in (("A", doubt_of_a), ("B", doubt_of_b)) if d]
    if claim.n < MIN_EPISODES:
        doubts.append(f"there are under {MIN_EPISODES} test episodes")
    if claim.seeds < TRAINING_SEEDS and not doubts:
        seeds = list(range(TRAINING_SEEDS))
        doubts.append(f"both runs need {TRAINING_SEEDS} training seeds ({recipe}.seeds: {seeds})")
    return Difference(
        arm, claim.metric, claim.better, claim.control.value, claim.treatment.value,
        claim.difference, claim.low, claim.high, claim.n, claim.seeds,
        NO_VERDICT if doubts else VERDICTS[claim.verdict], " and ".join(doubts),
    )  # fmt: skip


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


def _by_setting(changed: Mapping[tuple[str, str], Changed]) -> list[ChangedSetting]:
    """From what changed for each arm and score."""
    found: dict[str, ChangedSetting] = {}
    for (arm, score), settings in changed.items():
        for name, values in settings.items():
            blank = ChangedSetting(name, values["A"], values["B"], [], [])
            own = found.setdefault(with_values({name: values}), blank)
            own.arms.extend({arm} - {*own.arms})
            own.scores.extend({score} - {*own.scores})
    return list(found.values())


def _on_shared_seeds(name: str, first: Run, second: Run) -> tuple[pd.DataFrame, pd.DataFrame]:
    before = first.results(name)
    after = second.results(name)
    if not set(before.seed) & set(after.seed):
        raise WorldloomError(f"{name}: the two runs have no training seed in common")
    return before[before.seed.isin(after.seed)], after[after.seed.isin(before.seed)]


def differences(name: str, first: Run, second: Run) -> Differences:
    recipe = RECIPES[name]
    columns = read_papers().columns
    before, after = _on_shared_seeds(name, first, second)
    changed_for = changed_settings(name, first, second, before, after)
    runs = [(before, first.claims(name)), (after, second.claims(name))]
    rows: list[Difference] = []
    leads: dict[str, Difference] = {}
    changed: dict[tuple[str, str], Changed] = {}
    unchanged: list[str] = []
    notes = [
        f"{arm} is an arm of {side} only."
        for side, own, other in (("A", before, after), ("B", after, before))
        for arm in own.arm[~own.arm.isin(other.arm)].unique()
    ]
    for arm in before.arm[before.arm.isin(after.arm)].unique():
        sides = {
            score: (scores_of(after, arm, score), scores_of(before, arm, score))
            for score in (*recipe.leads, *recipe.others)
        }
        if all(new.values.equals(old.values) for new, old in sides.values()):
            unchanged.append(arm)
            continue
        own: dict[str, Difference] = {}
        paired = Claims()
        for score, (new, old) in sides.items():
            if new.values.empty or old.values.empty:
                continue
            better = columns[score].better or "lower"
            settings = changed[arm, score] = changed_for(arm, score)
            if not settings:
                paired.add(score, score, better, new, old)
            elif SLOTS not in settings:  # in other units, even the figures would mislead
                own[score] = _unpaired_row(score, better, new, old, settings)
        lead = next((s for s in (*(c.id for c in paired.judged), *own) if s in recipe.leads), None)
        for claim in paired.judged:
            doubts = (_doubt(*run, arm, columns[claim.id], claim.id == lead) for run in runs)
            own[claim.id] = _row(name, arm, claim, *doubts)
        rows += [own[score] for score in sides if score in own]
        if lead:
            leads[arm] = own[lead]
        if not own:
            notes.append(f"{arm} has no score that can be compared.")
    main = leads[main_arm(list(leads), recipe.arm)] if leads else None
    return Differences(main, rows, _by_setting(changed), unchanged, notes)
