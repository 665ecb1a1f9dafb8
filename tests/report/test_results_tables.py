from pathlib import Path

import pytest
from made_up import made_up_claim
from results_tables import HEADLINES, with_headlines, with_speeds, with_tables, with_verdicts

from worldloom.data.store.folders import write_json
from worldloom.report.page import Part, write_page
from worldloom.report.tables import Bar, Remark, Table

DOCUMENT = """Before.
<!-- reports/a/index.html: Floors -->
stale
<!-- end -->
Between.
<!-- reports/b/index.html: Floors -->
kept
<!-- end -->
"""


def test_a_reports_table_replaces_its_block_and_nothing_else(tmp_path):
    claim = Remark("It works", "a.works: error; 40 episodes, 3 seeds.")
    table = Table(["claim", "worse | better", "x"], [[claim, Bar(0, 0, 0, "supported"), "a | <b>"]])
    parts = [Part("Other", [], [Table(["no"], [[1]])]), Part("Floors", [], [table])]
    write_page(tmp_path / "reports/a/index.html", "", "", parts)
    written = with_tables(DOCUMENT, tmp_path)
    wanted = "\n| claim | x |\n|---|---|\n| `works`: error | a \\| \\<b> |\n\n"
    assert written == DOCUMENT.replace("stale\n", wanted)
    assert with_tables(written, tmp_path) == written
    assert with_tables(DOCUMENT, tmp_path, Path("reports/b")) == DOCUMENT
    labelled = DOCUMENT.replace("<!-- reports/a", "<!-- robot reports/a")
    assert with_tables(labelled, tmp_path) == labelled
    assert with_tables(DOCUMENT, tmp_path, data="robot") == DOCUMENT
    assert with_tables(labelled, tmp_path, data="robot") == labelled.replace("stale\n", wanted)
    whole = with_tables(DOCUMENT.replace("Floors", "*"), tmp_path)
    assert f"**Other**\n\n| no |\n|---|\n| 1 |\n\n**Floors**\n{wanted}" in whole
    with pytest.raises(SystemExit, match="no table under 'Gone'"):
        with_tables(DOCUMENT.replace("Floors", "Gone"), tmp_path)


def test_the_readmes_table_has_the_papers_figure_and_our_answer(tmp_path):
    for recipe in ("reason", "plan", "cdlam", "prm"):
        ids = [id for ids in HEADLINES.values() for id in ids if id.startswith(recipe)]
        folder = tmp_path / "reports" / recipe
        write_json(folder / "claims.json", [made_up_claim(id, "refuted") for id in ids])
        write_json(folder / "claims_left_out.json", {})
    assert (
        "| C-JEPA | Does masking objects improve planning? | 88.67% against 76.00% "
        "| No, it does worse. Score: 2 for cjepa, against 1 for trivial. |"
    ) in with_headlines("<!-- headlines -->\n<!-- end -->", tmp_path).splitlines()


def test_a_run_against_the_peer_leaves_the_other_speeds():
    ours = "<!-- speeds -->\nkept\n<!-- end -->\n"
    details = {"peer_plan": {"ratio": 2.5, "peer_seconds": 10, "tries": []}}
    written = with_speeds(f"{ours}<!-- peer speeds -->\n<!-- end -->", details)
    assert written.startswith(ours)
    assert "| `peer_plan` | 2.5 | peer seconds 10 |" in written.splitlines()


def test_two_seeds_verdicts_stand_side_by_side_with_any_floor_that_fails(tmp_path):
    for seed, second in ((1, "supported"), (2, "refuted")):
        claims = [("a", "floor", "supported"), ("b", "floor", second), ("c", "paper", "refuted")]
        rows = [made_up_claim(id, verdict) | {"kind": kind} for id, kind, verdict in claims]
        write_json(tmp_path / f"{seed}/reports/x/claims.json", rows[: 4 - seed])
        write_json(tmp_path / f"{seed}/reports/x/claims_left_out.json", {})
        write_json(tmp_path / f"{seed}/params.yaml", {"seed": seed})
    written = with_verdicts("<!-- verdicts -->\n<!-- end -->", [tmp_path / "1", tmp_path / "2"])
    assert written.splitlines()[2:-2] == [
        "| claim | seed 1 | seed 2 |",
        "|---|---|---|",
        "| Floors supported | 2 of 2 | 1 of 2 |",
        "| `b` | +1.000 [+0.500, +1.500], supported | +1.000 [+0.500, +1.500], refuted |",
        "| `c` | +1.000 [+0.500, +1.500], refuted | left out |",
    ]
