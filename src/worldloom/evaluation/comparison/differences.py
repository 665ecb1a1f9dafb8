"""What differs between two runs: params, files and scores, and which scores earn a verdict."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pandas as pd

from worldloom.evaluation.claims import MIN_EPISODES, TRAINING_SEEDS, Claim, Claims, Scores
from worldloom.evaluation.comparison.runs import RESULTS, Run, changed_params
from worldloom.evaluation.measures import constant_doubt
from worldloom.evaluation.settings import SETTINGS, Settings, differing, settings_of, with_values
from worldloom.pipeline.arms import overlaid
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.fingerprints import SIZES
from worldloom.pipeline.origins import CONTENTS
from worldloom.pipeline.params import value_at
from worldloom.recipes.cdlam import definitions as cdlam
from worldloom.recipes.papers import Column, read_papers
from worldloom.recipes.plan import results as plan
from worldloom.recipes.prm import results as prm
from worldloom.recipes.reason import results as reason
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


@dataclass(frozen=True)
class Comparison:
    """`params` has the values in A and in B by key, without the side that lacks the key."""

    a: str
    b: str
    params: dict[str, dict[str, Any]]
    files: list[str]
    recipes: dict[str, Differences]
    notes: list[str]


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


def _differences(name: str, first: Run, second: Run) -> Differences:
    recipe = RECIPES[name]
    columns = read_papers().columns
    before, after = _on_shared_seeds(name, first, second)
    changed_for = _changed_settings(name, first, second, before, after)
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
            elif reason.SLOTS not in settings:  # in other units, even the figures would mislead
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


def _changed_files(first: Run, second: Run, recipes: list[str]) -> list[str]:
    changed = {"dvc.yaml"} if first.graph != second.graph else set()
    for recipe in recipes:
        if (old := first.builds[recipe].origin) and (new := second.builds[recipe].origin):
            changed |= {
                name for name, hash in old.files.items() if new.files.get(name, hash) != hash
            }
    return sorted({name.removesuffix(SIZES).removesuffix(CONTENTS) for name in changed})


def _never_built(run: Run, other: Run, recipe: str) -> WorldloomError:
    own = {
        key: values["a"]
        for key, values in changed_params(run.params, other.params).items()
        if "a" in values
    }
    settings = ", ".join(f"{key}: {value}" for key, value in list(own.items())[:3])
    hint = f" ({settings}{', ...' * (len(own) > 3)})" if own else ""
    return WorldloomError(
        f"`{recipe}` was never built for {run.name}: DVC has no results "
        f"from that code, data and params. Put those params"
        f"{hint} in params.yaml, run `dvc repro {recipe}_report`, and compare again."
    )


def compare_runs(first: Run, second: Run) -> Comparison:
    def results(run: Run, recipe: str) -> str:
        return run.builds[recipe].hashes[RESULTS.format(recipe)]

    both = [recipe for recipe in first.builds if recipe in second.builds]
    changed = [recipe for recipe in both if results(first, recipe) != results(second, recipe)]
    lacking = [
        (run, other, recipe)
        for run, other in ((first, second), (second, first))
        for recipe in other.builds
        if recipe not in both
    ]
    # With a recipe missing, "nothing changed" could be false.
    if lacking and not changed:
        raise _never_built(*lacking[0])
    if not both:
        raise WorldloomError(
            f"neither {first.name} nor {second.name} has a recipe's results. Run `dvc repro`."
        )
    notes = [f"`{recipe}` was not built for {run.name}." for run, _, recipe in lacking]
    notes += [
        f"An earlier release built {run.name}, so changes to code and data are not listed."
        for run in (first, second)
        if not all(run.builds[recipe].origin for recipe in both)
    ]
    return Comparison(
        first.name,
        second.name,
        changed_params(first.params, second.params),
        _changed_files(first, second, both),
        {recipe: _differences(recipe, first, second) for recipe in changed},
        notes,
    )
