import re

import pandas as pd
import pytest
from helpers import command
from made_up import made_up_claim

from worldloom.data.store.folders import read_json, write_json
from worldloom.evaluation.claims import Claims, parse_claims
from worldloom.evaluation.intervals import Estimate
from worldloom.evaluation.scores import Scores
from worldloom.recipes.pages import read_findings, write_index, write_report
from worldloom.recipes.papers import quotes
from worldloom.recipes.runs import systems_of_ours
from worldloom.report.findings import answer_to
from worldloom.report.page import Figure, Part, percent, score_cell, write_page
from worldloom.report.tables import Table

HOSTILE = '"><script>alert(1)</script>{{ 7 * 7 }}'


def test_users_text_stays_text(tmp_path):
    part = Part(HOSTILE, [HOSTILE], [Table([HOSTILE], [[HOSTILE]])], [Figure("data:,", HOSTILE)])
    write_page(tmp_path / "page.html", HOSTILE, HOSTILE, [part])
    page = (tmp_path / "page.html").read_text()
    assert "<script>" not in page
    assert page.count("&lt;script&gt;alert(1)&lt;/script&gt;{{ 7 * 7 }}") == 9


def test_a_percentages_interval_stays_between_0_and_100():
    assert percent(Estimate(0.051, -0.01, 0.111)) == "5.1 [0.0, 11.1]"
    assert percent(Estimate(0.95, 0.9, 1.02), ".0f") == "95 [90, 100]"


def test_a_scores_interval_stays_within_what_the_score_can_be():
    # Two episodes give Student's t one degree of freedom, so each interval is far too wide.
    columns = ["action_2_r2", "rank_correlation", "influence_auroc", "hit_error", "leakage"]
    results = pd.DataFrame(
        {"arm": "a", "seed": 0, "episode": ["x", "y"], **{name: [0.1, 0.9] for name in columns}}
    )
    assert [score_cell(results, "a", name, ".0f") for name in columns] == [
        "0 [-5, 1]", "0 [-1, 1]", "0 [0, 1]", "0 [0, 6]", "0 [-5, 6]"
    ]  # fmt: skip


def test_the_joined_page_lists_every_recipes_claims(tmp_path):
    recipes = ["reason", "plan", "cdlam", "prm"]
    for recipe in recipes:
        Claims(left_out={f"{recipe}.claim": "No data."}).write(tmp_path / "reports" / recipe)
    (tmp_path / "params.yaml").write_text("{preset: toy, studies: {masking: reason}}")
    command("worldloom", "stage", "report", cwd=tmp_path)
    page = (tmp_path / "reports/index.html").read_text()
    assert re.findall(r"(\w+)\.claim is left out", page) == recipes
    assert re.findall(r'href="(\w+)/index.html"', page) == recipes
    assert 'href="studies/masking/index.html"' in page


def test_a_claim_is_in_the_papers_units_and_its_interval_is_drawn_with_better_to_the_right(
    tmp_path,
):
    def scores(name, value):
        return Scores(name, pd.DataFrame([value] * 20), pd.Series([1] * 20))

    claims = Claims()
    claims.add("plan.masking_helps", "success", "higher", scores("a", 0.75), scores("b", 0.5))
    claims.add("other", "error", "lower", scores("a", 3), scores("b", 1))
    claims.write(tmp_path, quotes(paper_data=True))
    masking, other = read_findings([tmp_path]).parts()[1].tables[0].rows
    assert masking[0].text == "Does masking objects improve planning?"
    assert "In the paper, on Push-T: 88.67% against 76.00%." in masking[0].detail
    assert masking[1:4] == ["75.0% (a)", "50.0% (b)", "+25.0 [+25.0, +25.0]"]
    assert (masking[4].value, other[4].value, other[5]) == (1, -1, "refuted")


@pytest.mark.parametrize("paper_data", [True, False])
def test_a_report_and_the_index_quote_the_paper_only_on_its_data(tmp_path, paper_data):
    scores = Scores("a", pd.DataFrame([1] * 20), pd.Series([1] * 20))
    claims = Claims()
    claims.add("plan.masking_helps", "success", "higher", scores, scores, kind="paper")
    claims.write(tmp_path / "plan", quotes(paper_data))
    write_report(tmp_path / "plan", "title", "small", [], Part("", []))
    write_index(tmp_path, "small", {"plan": "Planning"}, [])
    for page in ("plan/index.html", "index.html"):
        assert ("88.67" in (tmp_path / page).read_text()) == paper_data


@pytest.mark.parametrize(
    ("arm", "named"),
    [
        ({}, ""),
        ({"encoder": "theirs"}, ""),
        ({"encoder": "moving"}, "the encoder motion, which is"),
        ({"system": "lab:Net", "encoder": "moving"}, "the system lab:Net and the encoder motion"),
    ],
)
@pytest.mark.parametrize("side", "ab")
def test_a_claim_is_the_papers_only_on_the_papers_models(tmp_path, monkeypatch, side, arm, named):
    reason = {
        "arms": {"a": {}, "b": {}, "other": {"encoder": "moving"}} | {side: arm},
        "encoder": "plain",
        "encoders": {"plain": {"system": "videosaur"}, "moving": {"system": "motion"}},
        "published_slots": {"theirs": "slots"},
    }
    write_json(tmp_path / "params.yaml", {"reason": reason})
    monkeypatch.chdir(tmp_path)
    sides = (Scores(name, pd.DataFrame([1] * 20), pd.Series([1] * 20)) for name in "ab")
    claims = Claims(ours=systems_of_ours("reason"))
    claims.add("reason.masking_helps_counterfactual", "accuracy", "higher", *sides, kind="paper")
    claims.write(tmp_path, quotes(paper_data=True))
    [claim] = read_json(tmp_path / "claims.json")
    assert (claim["kind"], "68.81" in claim["paper"]) == ("ours" if named else "paper", not named)
    for text in (claim["note"], "".join(read_findings([tmp_path]).opening().notes)):
        assert (f"The arm {side} runs {named}" in text) == bool(named)


def opening_of(folder, *claims):
    write_json(folder / "claims.json", claims)
    write_json(folder / "claims_left_out.json", {})
    pictures = Part(
        "Pictures", [], figures=[Figure(f"data:,{n}", "") for n in range(3)], legend="Ours"
    )
    write_report(folder, "title", "small", [Part("First", ["text"]), pictures], pictures)
    page = (folder / "index.html").read_text()
    assert re.findall("data:,(.)", page) == ["0", "1", "2"]
    return page.partition("</section>")[0]


def test_a_page_opens_with_whether_the_models_work_what_was_found_and_pictures(tmp_path):
    opening = opening_of(
        tmp_path / "plan",
        made_up_claim("plan.state_beats_random", "supported", kind="floor"),
        made_up_claim("plan.pixels_beats_random", "supported", kind="floor"),
        made_up_claim("plan.masking_helps", "refuted", kind="paper"),
        made_up_claim("without_kind", "inconclusive", ours={"cjepa": ["the system relational"]}),
    )
    figures = "Score: 2 for cjepa, against 1 for trivial."
    assert "Every floor is passed, so these models work: cjepa. " in opening
    assert re.findall("<h3>(.*?)</h3>|<li><strong>(.*?)</strong> (.*?)</li>", opening) == [
        ("With the published models", "", ""),
        (
            "",
            "Does planning from pixels reach more goals than random actions do?",
            f"Yes. {figures}",
        ),
        ("", "Does masking objects improve planning?", f"No, it does worse. {figures}"),
        ("With our own models, or yours", "", ""),
        ("", "Does cjepa beat trivial?", f"These runs cannot tell. {figures}"),
    ]
    assert re.findall("data:,(.)", opening) == ["0", "1"]
    write_index(tmp_path, "small", {"plan": "Planning"}, [])
    index = (tmp_path / "index.html").read_text()
    assert re.findall(r'src="(.*?)" alt="(.*?)"', index) == [("data:,0", "Ours")]
    assert "Every recipe passes all its floors" in index


def test_a_failed_floor_opens_its_page_and_the_index(tmp_path):
    verdicts = {"holds": "supported", "unsure": "inconclusive", "fails": "refuted"}
    floors = (made_up_claim(id, verdict, kind="floor") for id, verdict in verdicts.items())
    opening = opening_of(tmp_path / "plan", *floors)
    assert re.findall(r"The floor (\w+) (\w+)", opening) == [("unsure", "has"), ("fails", "is")]
    assert "not shown to work, since they do not pass 2 of their 3" in opening
    write_index(tmp_path, "small", {"plan": "Planning"}, [])
    assert "The models of plan are not shown to work" in (tmp_path / "index.html").read_text()


@pytest.mark.parametrize(
    ("evidence", "broken"),
    [
        ({"n": 4, "cause": "episodes"}, False),
        ({"n": 8, "low": -0.2, "cause": "interval"}, False),
        ({"difference": 0, "low": -0.05, "high": 0.05, "cause": "interval"}, True),
        ({"cause": "model"}, True),
    ],
)
def test_too_little_data_is_told_from_a_broken_model(tmp_path, evidence, broken):
    opening = opening_of(tmp_path, made_up_claim("it", "inconclusive", kind="floor", **evidence))
    page = (tmp_path / "index.html").read_text()
    assert ("broken" in page, "too little data" in opening) == (broken, not broken)


def test_the_opening_tells_of_no_change_and_of_a_papers_effect_that_is_ruled_out(tmp_path):
    small = {"metric": "success", "difference": 0.004, "no_change_beyond": 0.05}
    paper = {"paper_effect": 0.127, "excludes_paper_effect": True}
    opening = opening_of(tmp_path, made_up_claim("it", "inconclusive", **small, **paper))
    assert "It makes no difference beyond 5 points." in opening
    assert "effect of +12.7 points." in opening
    assert "cannot tell" not in opening


def test_a_control_that_must_be_beaten_by_a_margin_is_shown_with_its_own_score(tmp_path):
    ours, steady = (
        Scores(name, pd.DataFrame([x] * 20), pd.Series([1] * 20))
        for name, x in (("a", 2), ("b", 6))
    )
    claims = Claims()
    claims.add("it", "error", "lower", ours, steady.times(0.5), kind="floor")
    claims.write(tmp_path)
    findings = read_findings([tmp_path])
    assert findings.parts()[0].tables[0].rows[0][2:4] == [
        "6 (b); must beat 3",
        "-1.000 [-1.000, -1.000]",
    ]
    [[answer]] = findings.opening().answers.values()
    assert answer.detail == "Yes. Error: 2 for a, against 6 for b."


@pytest.mark.parametrize(
    ("better", "paper_effect", "answer"),
    [
        ("higher", 3, "If at all, by less than in the paper."),
        ("lower", -3, "If at all, by less than in the paper."),
        ("higher", 1, "These runs cannot tell."),
        ("higher", -3, "These runs cannot tell."),  # the paper has a loss
        ("higher", None, "These runs cannot tell."),
    ],
)
def test_an_open_claim_still_answers_if_it_rules_out_the_papers_gain(better, paper_effect, answer):
    record = made_up_claim("a", "inconclusive", low=-0.5, better=better, paper_effect=paper_effect)
    assert answer_to(parse_claims([record])[0]).startswith(answer)
