"""What `worldloom compare` says of two runs, on made-up results."""

import json

import numpy as np
import pandas as pd
import pytest
from made_up import made_up_claim

from worldloom.cli.comparison.changes import compare_runs
from worldloom.cli.comparison.output import as_text, summary
from worldloom.cli.comparison.replay import Build
from worldloom.cli.comparison.runs import Run
from worldloom.pipeline.errors import WorldloomError

LEAD = "counterfactual_per_question"
EPISODES = np.arange(40)


def run(right, error=0.1, slots="same", floor="supported", claims=(), seeds=(0, 1, 2), **columns):
    """`cjepa` gets `right` of each episode's 10 questions, and `oc_jepa` never changes."""
    results = pd.concat(
        pd.DataFrame({"arm": arm, "seed": seed, "episode": EPISODES} | own)
        for arm, own in (
            ("oc_jepa", {"future_error": 0.5, "pixel_error": 9}),
            ("cjepa", {"future_error": error, "pixel_error": 10 * error} | columns),
        )
        for seed in seeds
        for own in [own | {f"{LEAD}_right": right, f"{LEAD}_total": 10} if arm == "cjepa" else own]
    )
    floors = [
        made_up_claim("reason.beats_chance", floor),
        made_up_claim("reason.beats_copy", "supported"),
    ]
    files = {
        "reports/reason/results.parquet": results.to_parquet(),
        "reports/reason/claims.json": json.dumps([*floors, *claims]),
        "data/reason/arms/cjepa.json": json.dumps({"slots": slots}),
    }
    build = Build({path: str(hash(content)) for path, content in files.items()}, {}, {})
    return Run("a run", {}, b"", {"reason": build}, {}, lambda path, _: files[path])


def verdicts(found):
    return {row.score: row.verdict for row in found.recipes["reason"].rows}


def test_only_the_arm_that_changed_is_listed_and_paired_by_episode():
    found = compare_runs(run(EPISODES % 9), run(EPISODES % 9 + 1, error=0.2))
    assert summary(found) == (
        f"The change helped: cjepa's {LEAD} went from 0.375 to 0.475 "
        "(+0.100, 95% interval +0.100 to +0.100)."
    )
    assert verdicts(found) == {
        LEAD: "B is better", "future_error": "A is better", "pixel_error": "A is better",
    }  # fmt: skip
    assert found.recipes["reason"].unchanged == ["oc_jepa"]
    assert max(map(len, as_text(found).splitlines())) <= 100


def test_an_inconclusive_result_says_what_it_leaves_open():
    found = compare_runs(run(5), run(np.where(EPISODES < 22, 7, 3), error=0.01))
    lead = found.recipes["reason"].lead
    assert summary(found).startswith("It is not clear")
    assert f"a gain of up to {lead.high:.3f} or a loss of up to {-lead.low:.3f}." in summary(found)


@pytest.mark.parametrize(("slots", "score"), [("same", "future_error"), ("other", "pixel_error")])
def test_without_questions_the_error_leads_in_units_that_both_runs_share(slots, score):
    found = compare_runs(run(np.nan), run(np.nan, error=0.2, slots=slots))
    assert summary(found).startswith(f"The change hurt: cjepa's {score} went")
    assert ("future_error" in verdicts(found)) == (slots == "same")


def noted(note):
    control = {"name": "oc_jepa", "value": 1}
    return {"claims": [made_up_claim("masking", "inconclusive", note=note, control=control)]}


@pytest.mark.parametrize("side", "AB")
@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"floor": "inconclusive"}, "the floor reason.beats_chance is inconclusive"),
        (noted("The answers of cjepa are constant."), "the outputs of cjepa are constant"),
        ({"constant_counterfactual_choices": True}, "the outputs of cjepa are constant"),
    ],
)
def test_a_broken_run_gets_no_verdict_on_the_scores_that_it_breaks(side, fault, reason):
    faults = {side: fault}
    found = compare_runs(run(2, **faults.get("A", {})), run(8, 0.05, **faults.get("B", {})))
    assert summary(found).startswith(f"There is no verdict, as {reason} in {side};")
    assert (verdicts(found)[LEAD], verdicts(found)["future_error"]) == ("no verdict", "B is better")


def test_another_arms_constant_answers_take_no_verdict():
    found = compare_runs(run(2), run(8, **noted("The answers of oc_jepa are constant.")))
    assert verdicts(found)[LEAD] == "B is better"


def test_one_seed_gets_its_figures_and_no_verdict():
    assert summary(compare_runs(run(3, seeds=[0]), run(6))).startswith(
        "There is no verdict, as both runs need 3 training seeds (reason.seeds: [0, 1, 2]); "
        f"cjepa's {LEAD} went from"
    )


def test_the_same_results_and_no_seed_in_common():
    assert summary(compare_runs(run(2), run(2))) == "The results are the same in both runs."
    with pytest.raises(WorldloomError, match="no training seed in common"):
        compare_runs(run(2, seeds=[0]), run(2, seeds=[1]))
