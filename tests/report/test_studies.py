import re

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, command
from made_up import made_up_claim

from worldloom.data.store.folders import read_json, write_json
from worldloom.evaluation.claims import Claims, parse_claims
from worldloom.pipeline.arms import TWIN, training_seed
from worldloom.pipeline.params import read_yaml
from worldloom.pipeline.presets import write_preset
from worldloom.recipes.papers import read_papers
from worldloom.recipes.plan.paths import FLOORS
from worldloom.recipes.plan.results import DEFINITIONS
from worldloom.recipes.prm.params import resolve_arm
from worldloom.recipes.reason.paths import CONTROLS
from worldloom.recipes.studies import curve_parts, study_parts


@pytest.mark.parametrize("name", read_papers().studies)
def test_a_studys_tables_have_just_the_arms_of_its_preset(tmp_path, name):
    write_preset(tmp_path / "params.yaml", f"study-{name}")
    params, papers = read_yaml(tmp_path / "params.yaml"), read_papers()
    tables = papers.studies[name].tables
    rows = [row for table in tables for row in table.rows]
    arms = {row.arm for row in rows} - {*FLOORS, *CONTROLS}
    assert params["studies"][name] == papers.studies[name].recipe
    recipe = params[params["studies"][name]]
    added = set(recipe["arms"]) - set(
        read_yaml(ROOT / "params.yaml")[params["studies"][name]]["arms"]
    )
    assert arms <= set(recipe["arms"])
    for twin in added - arms:
        assert twin.endswith(TWIN)
        # An arm of `prm` may spell out the defaults of its options.
        again, first = (
            resolve_arm(params, arm).model_dump() if "games" in recipe else recipe["arms"][arm]
            for arm in (twin, twin.removesuffix(TWIN))
        )
        unused = {"curve": None, "adapt": None}
        assert again | unused == first | unused
    assert len(recipe["seeds"]) >= 3
    assert {column for table in tables for column in table.columns} <= set(papers.columns)


def planning_results(paper_data=True, ours=None, **budgets):
    results = pd.concat(
        pd.DataFrame({"episode": range(40), "strict_any": reached}).assign(
            arm=arm, seed=seed, tokens="4 x 8"
        )
        for arm, reached in (("cjepa", True), ("oc_jepa", np.arange(40) % 4 == 0))
        for seed in range(3)
    )
    used = {arm: {"plan.budget": budgets.get(arm, 50)} for arm in ("cjepa", "oc_jepa")}
    results.attrs = DEFINITIONS.attrs(results, used, paper_data, ours)
    return results


def on_floor(verdict):
    floor = made_up_claim("plan.pixels_beats_random", verdict, kind="floor")
    on_state = {"treatment": {"name": "state", "value": 2}}
    return Claims(
        settled=parse_claims(
            [floor, floor | on_state | {"id": "plan.state_beats_random", "verdict": "supported"}]
        )
    )


def test_a_row_has_our_figure_the_papers_and_a_paired_difference():
    opening, models, *_ = study_parts(
        "planning", planning_results(), claims := on_floor("supported")
    )
    answer = opening.answers["With the published models"][-1]
    assert (answer.text, answer.detail[:3]) == ("Does oc_jepa beat cjepa?", "No,")
    assert "on Push-T. Compare the order of the rows" in opening.text[-1]
    label, ours, paper, control, difference, _, verdict, tokens, *_ = models.tables[0].rows[0]
    assert (label, ours[:6], paper, tokens) == ("OC-JEPA", "25.0 [", "76.00", "4 x 8")
    assert (control, difference[:7], verdict) == ("C-JEPA", "-75.0 [", "worse")
    assert [claim.id for claim in claims.judged] == ["planning.oc_jepa_beats_cjepa.strict_any"]
    assert models.notes == ['"OC-JEPA": The interval excludes the paper\'s effect of -12.7 points.']
    assert (claims.judged[0].kind, claims.judged[0].needs) == ("paper", [claims.settled[0].id])


def test_a_row_of_ours_says_so_and_the_papers_figure_stands_apart():
    results = planning_results(ours={"oc_jepa": ["the encoder motion"], "cjepa": []})
    opening, models, *_ = study_parts("planning", results, claims := on_floor("supported"))
    whose = "The arm oc_jepa runs the encoder motion, which is not the paper's."
    assert opening.notes[0] == models.text[0] == whose
    assert claims.judged[0].note.startswith(whose)
    assert claims.judged[0].kind == "ours"
    measured, papers = models.tables
    assert [row[2] for row in measured.rows] == ["", "88.67"]
    assert papers.rows == [["OC-JEPA", "76.00", "6 x 128"]]


def test_a_study_on_another_task_has_its_verdicts_and_no_figure_of_the_papers():
    parts = study_parts("planning", planning_results(paper_data=False), on_floor("supported"))
    assert "worse" in parts[1].tables[0].rows[0]
    assert not re.search(r"88\.67|76\.00|6 x 128|673|in the paper|Push-T", str(parts))


def test_a_row_that_had_another_test_than_its_control_gets_no_verdict():
    _, models, *_ = study_parts(
        "planning", planning_results(oc_jepa=25), claims := on_floor("supported")
    )
    values = "(plan.budget: 25 for oc_jepa, 50 for cjepa)."
    assert claims.judged[0].verdict == models.tables[0].rows[0][6] == "inconclusive"
    assert claims.judged[0].note == f"The two had different tests {values}"
    assert f'Under "success (%)", compare only arms that had the same test {values}' in models.text


def test_a_row_on_fewer_episodes_than_its_control_says_so():
    results = planning_results().query("arm == 'cjepa' or episode < 24")
    _, models, *_ = study_parts("planning", results, on_floor("supported"))
    assert models.text[-1].endswith("Their difference is on the 24 that both have.")


def test_a_failed_floor_opens_the_page_and_takes_the_rows_verdicts():
    _, models, *_, about = study_parts("planning", planning_results(), on_floor("refuted"))
    assert about.warnings[0].startswith("The floor plan.pixels_beats_random is refuted")
    assert models.tables[0].rows[0][6] == "inconclusive"
    assert models.notes[0].startswith('"OC-JEPA": It rests on the floor plan.pixels_beats_random')


def test_a_row_with_constant_outputs_gets_no_verdict():
    results = planning_results().assign(constant_plans=lambda table: table.arm == "oc_jepa")
    study_parts("planning", results, claims := on_floor("supported"))
    assert claims.judged[0].verdict == "inconclusive"
    assert claims.judged[0].note == "The plans of oc_jepa are constant."


def test_a_study_reads_claims_that_have_no_kind(tmp_path):
    reports = tmp_path / "reports/plan"
    floor = made_up_claim("plan.pixels_beats_random", "supported")
    write_json(reports / "claims.json", [floor])
    planning_results().to_parquet(reports / "results.parquet")
    for name in ("index.html", "index.json", "metrics.json"):
        (reports / name).touch()
    (tmp_path / "params.yaml").write_text("preset: small")
    command("worldloom", "stage", "study", "planning", "plan", cwd=tmp_path)
    kept, row = read_json(tmp_path / "reports/studies/planning/claims.json")
    assert (kept, row["verdict"]) == (floor, "refuted")


def test_the_curve_gives_epochs_beside_steps():
    row = {"arm": "a", "seed": 0, "episode": "e", "adapt_steps": 200, "adapt_epochs": 4}
    results = pd.DataFrame([row | {"recorded_fdce": 1, "after_50_fdce": 2, "after_0_fdce": 3}])
    rows = curve_parts(results)[0].tables[0].rows
    assert [(steps, epochs, fdce[0]) for _, steps, epochs, fdce in rows] == [
        (0, "0.00", "3"), (50, "1.00", "2"), (200, "4.00", "1"),
    ]  # fmt: skip


def test_the_curves_interval_does_not_start_under_0():
    row = {"arm": "a", "seed": 0, "adapt_steps": 200, "adapt_epochs": 4, "after_0_fdce": 3}
    results = pd.DataFrame([row | {"episode": n, "recorded_fdce": n} for n in (1, 9)])
    assert curve_parts(results)[0].tables[0].rows[-1][-1].startswith("5 [0, ")


def noisy_arms(*arms, seed_spread):
    rng = np.random.default_rng(0)
    return pd.concat(
        pd.DataFrame({"episode": range(200), "arm": arm, "seed": seed}).assign(
            strict_any=seed_spread * offset + rng.normal(size=200)
        )
        for arm in arms
        for seed, offset in enumerate(rng.permutation([-1, 0, 1]))
    )


def test_more_rows_in_its_table_widen_an_interval():
    def width(*more):
        claims = on_floor("supported")
        study_parts("planning", noisy_arms("cjepa", "oc_jepa", *more, seed_spread=0), claims)
        [claim] = (claim for claim in claims.judged if claim.treatment.name == "oc_jepa")
        return claim.high - claim.low

    in_other_tables = width("colours", "concatenated", "tubes")
    assert width("oc_dino_wm", "dino_wm", "state") > 1.15 * in_other_tables


def test_an_arm_against_itself_shows_the_verdicts_that_single_runs_would_get():
    results = noisy_arms("cjepa", "cjepa_reseeded", seed_spread=1)
    [noise] = (
        p for p in study_parts("planning", results, on_floor("supported")) if p.title == "Noise"
    )
    # Of the 15 pairs of runs, all but the 3 with the same offset differ.
    assert noise.tables[0].rows[0][3:] == ["inconclusive", "12 of 15"]
    assert training_seed("cjepa", "2") == 2 != training_seed("cjepa_reseeded", "2")


@pytest.mark.parametrize(
    ("arms", "floors"),
    [
        (["state"], ["state"]),
        (["simulator", "random"], ["state"]),
        (["oc_jepa", "state"], ["pixels", "state"]),
        (["dino_wm"], []),
    ],
)
def test_a_floor_binds_only_the_arms_that_run_what_it_tests(arms, floors):
    motion, state = ["the encoder motion"], ["the encoder state"]
    ours = {"cjepa": motion, "oc_jepa": motion, "state": state, "simulator": state, "dino_wm": []}
    found = read_papers().columns["strict_any"].floors(on_floor("refuted").settled, ours, *arms)
    assert found == [f"plan.{floor}_beats_random" for floor in floors]
