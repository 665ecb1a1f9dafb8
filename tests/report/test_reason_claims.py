"""The `reason` claims, on made-up answers."""

import numpy as np
import pandas as pd
import pytest

from worldloom.recipes.pages import read_findings
from worldloom.recipes.reason.claims import judge_claims
from worldloom.recipes.reason.results import results_table
from worldloom.vqa.scores import KEY, constant_outputs, count_chance, count_right

EPISODES, SEEDS = 52, (0, 1, 2)
TYPES = ("explanatory", "predictive", "counterfactual")


def table(rows):
    columns = ["scene_index", "question_id", "question_type", "choice_id", "answer"]
    return (
        pd.DataFrame(rows, columns=columns).eval("episode = scene_index").astype({"episode": str})
    )


ASKED = table(
    row
    for scene in range(EPISODES)
    for row in [
        *([scene, number, "descriptive", -1, ["yes", "no"][number % 2]] for number in range(4)),
        *(
            [scene, number, kind, choice, ["correct", "wrong"][choice]]
            for number, kind in enumerate(TYPES, 4)
            for choice in range(2)
        ),
    ]
)
IS_CHOICE = ASKED.choice_id >= 0
OPPOSITE = ASKED.answer.map({"yes": "no", "no": "yes", "correct": "wrong", "wrong": "correct"})


def right_with(chance, seed=0):
    return ASKED.answer.where(np.random.default_rng(seed).random(len(ASKED)) < chance, OPPOSITE)


def judged(answers, by_programs=True, hit_error=1.0, predicted=None):
    counts = {}
    for name, given in answers.items():
        given = ASKED[KEY].assign(given=given)
        found = count_right(ASKED, given).join(count_chance(ASKED))
        counts |= {(name, seed): found.assign(**constant_outputs(ASKED, given)) for seed in SEEDS}
    key = pd.MultiIndex.from_product(
        [["cjepa"], SEEDS, ASKED.episode.unique()], names=["arm", "seed", "episode"]
    ).to_frame(index=False)
    means = key.index % EPISODES if predicted is None else predicted
    errors = key.assign(horizon=1, error=1.0, copy_error=2.0, predicted_mean=means)
    pixels = key.assign(hit_error=hit_error, hit_error_constant_velocity=6.0)
    return judge_claims(
        results_table(errors, key[:0], [pixels], counts), "cjepa", None, by_programs
    )


def by_name(claims):
    return {claim.id.removeprefix("reason."): claim for claim in claims.judged}


WORKING = {
    "cjepa": right_with(1),
    "oc_jepa": right_with(0.85),
    "independent": right_with(0.6).mask(ASKED.question_type == "predictive", "wrong"),
    "no_rollout": right_with(0.7).mask(ASKED.question_type == "predictive", "wrong"),
    "question_only": right_with(0.5),
}


def test_a_working_model_earns_every_verdict():
    claims = by_name(judged(WORKING))
    assert {claim.verdict for claim in claims.values()} == {"supported"}
    assert {name for name, claim in claims.items() if claim.kind == "paper"} == {
        "masking_helps_counterfactual",
        "rollout_helps",
    }


@pytest.mark.parametrize("lucky", [4, 10])
def test_a_few_lucky_questions_of_a_model_at_chance_earn_no_verdict(lucky, tmp_path):
    """One model calls every option correct. So does the other, but on a few questions."""
    constant = ASKED.answer.mask(IS_CHOICE, "correct")
    few = (ASKED.question_type == "predictive") & (ASKED.scene_index < lucky)
    answers = {"cjepa": ASKED.answer.where(few, constant), "question_only": right_with(0.5)}
    claims = judged(answers | {"no_rollout": constant, "oc_jepa": constant}, by_programs=False)
    claim = by_name(claims)["rollout_helps"]
    assert (claim.treatment.value, claim.control.value) == (lucky / EPISODES, 0)
    assert claim.low > 0
    assert claim.verdict == "inconclusive"
    assert "reason.beats_chance" in claim.note
    assert "constant" in claim.note
    claims.write(tmp_path)
    assert "reason.beats_chance" in " ".join(read_findings([tmp_path]).parts()[0].warnings)


def test_varied_answers_at_chance_earn_no_verdict_either():
    guessed = ASKED.answer.mask(IS_CHOICE & (ASKED.scene_index % 2 == 0), OPPOSITE)
    claims = by_name(judged(WORKING | {"cjepa": guessed}))
    assert claims["beats_chance"].verdict == "inconclusive"
    assert claims["rollout_helps"].low > 0
    assert claims["rollout_helps"].verdict == "inconclusive"


def test_masking_gets_no_verdict_from_a_comparison_that_misses_the_planted_defect():
    claim = by_name(judged(WORKING | {"independent": WORKING["oc_jepa"]}))
    assert claim["masking_helps_counterfactual"].verdict == "inconclusive"
    assert "detects_no_interaction" in claim["masking_helps_counterfactual"].note


def test_a_small_gain_on_constant_velocity_is_not_learning_collisions():
    assert by_name(judged(WORKING, hit_error=5.0))["learns_collisions"].verdict == "refuted"


def test_constant_predictions_earn_no_verdict():
    claim = by_name(judged(WORKING, predicted=0.3))["beats_copy"]
    assert (claim.verdict, claim.note) == ("inconclusive", "The predictions of cjepa are constant.")


def test_chance_by_hand():
    answers = ["red", "red", "blue", "yes", "no", "3"]
    rows = [[0, number, "descriptive", -1, answer] for number, answer in enumerate(answers)]
    rows += [[0, 6, "predictive", i, answer] for i, answer in enumerate(["correct", "wrong"])]
    rows += [[0, 7, "explanatory", choice, "wrong"] for choice in range(3)]
    rows += [[0, 8, "explanatory", 0, "correct"]]
    assert count_chance(table(rows)).loc["0"].to_dict() == {
        "descriptive_chance": 4,
        "explanatory_per_option_chance": 3,
        "explanatory_per_question_chance": 1,
        "predictive_per_option_chance": 1,
        "predictive_per_question_chance": 0.25,
        "counterfactual_per_option_chance": 0,
        "counterfactual_per_question_chance": 0,
        "overall_chance": 5.25,
    }


@pytest.mark.parametrize("kind", ["descriptive", "explanatory"])
def test_chance_where_all_questions_are_of_one_type(kind):
    chance = count_chance(ASKED[ASKED.question_type == kind].astype({"question_type": "category"}))
    assert chance.sum().overall_chance == {"descriptive": 2, "explanatory": 0.25}[kind] * EPISODES
