"""Paired differences between two runs of one recipe, and which of them earn a verdict."""

import re
from dataclasses import dataclass

import pandas as pd

from worldloom.cli.comparison.runs import Run
from worldloom.pipeline.errors import WorldloomError
from worldloom.recipes.papers import Column, read_papers
from worldloom.recipes.runs import main_arm
from worldloom.recipes.scores import scores_of
from worldloom.stats.claims import MIN_EPISODES, TRAINING_SEEDS, Claim, Claims
from worldloom.stats.constant import constant_doubt


@dataclass(frozen=True)
class Recipe:
    """`test_data` is the output that fixes the test items. Names alone would not: seeds reuse them.

    The first of the `leads` that both runs have for the main `arm` says whether a change helped.
    It is fixed here so that no score is chosen for the way that it fell.
    """

    test_data: str
    arm: str
    leads: tuple[str, ...]
    others: tuple[str, ...] = ()


RECIPES = {
    "reason": Recipe(
        "data/reason/decoded",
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
    "plan": Recipe("data/plan/goals", "cjepa", ("strict_any",), ("block_any",)),
    "cdlam": Recipe(
        "data/cdlam/clips",
        "cdlam",
        ("recorded_fdce", "own_fdce"),
        ("recorded_object_error", "few_labels_r2", "zero_response", "rank_correlation"),
    ),
    "prm": Recipe("data/prm/play", "prm_stable", ("model_changed_l2",)),
}
IN_SLOT_UNITS = "future_error"  # so it means the same only on the same slots
VERDICTS = {"supported": "B is better", "refuted": "A is better", "inconclusive": "inconclusive"}
NO_VERDICT = "no verdict"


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
class Differences:
    """`rows` are those of the arms whose results changed. The `lead` is one of them."""

    lead: Difference | None
    rows: list[Difference]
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


def _paired_results(name: str, first: Run, second: Run) -> tuple[pd.DataFrame, pd.DataFrame]:
    data = RECIPES[name].test_data
    if first.builds[name].outs.get(data) != second.builds[name].outs.get(data):
        raise WorldloomError(
            f"{first.name} and {second.name} were tested on different items ({data} differs), so "
            "their results cannot be paired"
        )
    before = first.results(name)
    after = second.results(name)
    if not set(before.seed) & set(after.seed):
        raise WorldloomError(f"{name}: the two runs have no training seed in common")
    return before[before.seed.isin(after.seed)], after[after.seed.isin(before.seed)]


def differences(name: str, first: Run, second: Run) -> Differences:
    recipe = RECIPES[name]
    columns = read_papers().columns
    before, after = _paired_results(name, first, second)
    runs = [(before, first.claims(name)), (after, second.claims(name))]
    rows: list[Difference] = []
    leads: dict[str, Difference] = {}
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
        slots = first.slots(name, arm)
        same_slots = slots is not None and slots == second.slots(name, arm)
        if not same_slots and IN_SLOT_UNITS in sides and len(sides.pop(IN_SLOT_UNITS)[0].values):
            notes.append(f"{arm}'s slots differ, so its {IN_SLOT_UNITS} cannot be compared.")
        paired = Claims()
        for score, (new, old) in sides.items():
            paired.add(score, score, columns[score].better or "lower", new, old)
        for claim in paired.judged:
            is_lead = claim.id in recipe.leads and arm not in leads
            doubts = (_doubt(*run, arm, columns[claim.id], is_lead) for run in runs)
            rows.append(_row(name, arm, claim, *doubts))
            if is_lead:
                leads[arm] = rows[-1]
        if not paired.judged:
            notes.append(f"{arm} has no score that can be compared.")
    lead = leads[main_arm(list(leads), recipe.arm)] if leads else None
    return Differences(lead, rows, unchanged, notes)
