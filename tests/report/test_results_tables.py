import pytest
from results_tables import with_tables

from worldloom.report.page import Bar, Part, Remark, Table, write_page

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
    claim = Remark("It works", "a.works: error; 40 episodes, 3 seed(s).")
    table = Table(["claim", "worse | better", "x"], [[claim, Bar(0, 0, 0, "supported"), "a | <b>"]])
    parts = [Part("Other", [], [Table(["no"], [[1]])]), Part("Floors", [], [table])]
    write_page(tmp_path / "reports/a/index.html", "", "", parts)
    written = with_tables(DOCUMENT, tmp_path)
    wanted = "\n| claim | x |\n|---|---|\n| `works`: error | a \\| \\<b> |\n\n"
    assert written == DOCUMENT.replace("stale\n", wanted)
    assert with_tables(written, tmp_path) == written
    with pytest.raises(SystemExit, match="no table under 'Gone'"):
        with_tables(DOCUMENT.replace("Floors", "Gone"), tmp_path)
