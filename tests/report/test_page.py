import re

import pandas as pd
from helpers import command
from made_up import made_up_claim

from worldloom.recipes.papers import read_papers
from worldloom.report.page import Figure, Part, Table, claims_part, percent, write_page
from worldloom.stats.bootstrap import Estimate
from worldloom.stats.claims import Claims, Scores
from worldloom.store.folders import write_json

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


def test_a_claim_stands_beside_the_papers_figure(tmp_path):
    sides = (
        Scores(name, pd.DataFrame([value] * 20), pd.Series([1] * 20))
        for name, value in (("a", 3), ("b", 1))
    )
    (claims := Claims()).add("plan.masking_helps", "success", "higher", *sides)
    claims.write(tmp_path)
    (row,) = claims_part(tmp_path, papers=read_papers().claims).tables[0].rows
    assert row[:6] == [
        "plan.masking_helps\nsuccess (higher is better)",
        "88.67% against 76.00%",
        "3 (a)",
        "1 (b)",
        "+2.000 [+2.000, +2.000]",
        "supported",
    ]


def test_a_page_opens_with_each_failed_floor_and_shows_each_kind(tmp_path):
    claims = [
        made_up_claim("holds", "supported", kind="floor"),
        made_up_claim("unsure", "inconclusive", kind="floor"),
        made_up_claim("fails", "refuted", kind="floor"),
        made_up_claim("theirs", "refuted", kind="paper"),
        made_up_claim("without_kind", "refuted"),
    ]
    write_json(tmp_path / "claims.json", claims)
    write_json(tmp_path / "claims_left_out.json", {})
    part = claims_part(tmp_path)
    kinds = [row[part.tables[0].header.index("kind")] for row in part.tables[0].rows]
    assert kinds == ["floor", "floor", "floor", "paper", ""]
    write_page(tmp_path / "page.html", "title", "small", [Part("First", []), part])
    opening = (tmp_path / "page.html").read_text().partition("<section>")[0]
    assert re.findall(r"The floor (\w+) is", opening) == ["unsure", "fails"]
