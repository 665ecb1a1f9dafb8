import re

from helpers import command

from worldloom.report.page import Figure, Part, Table, write_page
from worldloom.stats.claims import Claims

HOSTILE = '"><script>alert(1)</script>{{ 7 * 7 }}'


def test_users_text_stays_text(tmp_path):
    part = Part(HOSTILE, [HOSTILE], [Table([HOSTILE], [[HOSTILE]])], [Figure("data:,", HOSTILE)])
    write_page(tmp_path / "page.html", HOSTILE, HOSTILE, [part])
    page = (tmp_path / "page.html").read_text()
    assert "<script>" not in page
    assert page.count("&lt;script&gt;alert(1)&lt;/script&gt;{{ 7 * 7 }}") == 9


def test_the_joined_page_lists_every_recipes_claims(tmp_path):
    recipes = ["reason", "plan", "cdlam", "prm"]
    for recipe in recipes:
        Claims(left_out={f"{recipe}.claim": "No data."}).write(tmp_path / "reports" / recipe)
    (tmp_path / "params.yaml").write_text("preset: toy")
    command("worldloom", "stage", "report", cwd=tmp_path)
    page = (tmp_path / "reports/index.html").read_text()
    assert re.findall(r"(\w+)\.claim is left out", page) == recipes
    assert re.findall(r'href="(\w+)/index.html"', page) == recipes
