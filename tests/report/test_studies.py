import numpy as np
import pandas as pd
import pytest

from worldloom.params import read_yaml
from worldloom.presets import write_preset
from worldloom.recipes.papers import read_papers
from worldloom.recipes.plan.paths import FLOORS
from worldloom.recipes.studies import curve_parts, study_parts
from worldloom.stats.claims import Claims


@pytest.mark.parametrize("name", read_papers().studies)
def test_a_studys_tables_have_just_the_arms_of_its_preset(tmp_path, name):
    write_preset(tmp_path / "params.yaml", f"study-{name}")
    params, papers = read_yaml(tmp_path / "params.yaml"), read_papers()
    tables = papers.studies[name].tables
    rows = [row for table in tables for row in table.rows]
    assert {row.arm for row in rows} - set(FLOORS) == set(params[params["studies"][name]]["arms"])
    assert {column for table in tables for column in table.columns} <= set(papers.columns)


def test_a_row_has_our_figure_the_papers_and_a_paired_difference():
    results = pd.concat(
        pd.DataFrame({"episode": range(40), "strict_any": reached}).assign(
            arm=arm, seed=0, tokens="4 x 8"
        )
        for arm, reached in (("cjepa", True), ("oc_jepa", np.arange(40) % 4 == 0))
    )
    about, models, *_ = study_parts("planning", results, claims := Claims())
    assert "The data and the scale differ" in about.warnings[0]
    label, ours, paper, control, difference, verdict, tokens, *_ = models.tables[0].rows[0]
    assert (label, ours[:6], paper, tokens) == ("OC-JEPA", "25.0 [", "76.00", "4 x 8")
    assert (control, difference[:7], verdict) == ("C-JEPA", "-75.0 [", "worse")
    assert [claim.id for claim in claims.judged] == ["planning.oc_jepa_beats_cjepa.strict_any"]


def test_the_curve_gives_epochs_beside_steps():
    row = {"arm": "a", "seed": 0, "episode": "e", "adapt_steps": 200, "adapt_epochs": 4}
    results = pd.DataFrame([row | {"recorded_fdce": 1, "after_50_fdce": 2, "after_0_fdce": 3}])
    rows = curve_parts(results)[0].tables[0].rows
    assert [(steps, epochs, fdce[0]) for _, steps, epochs, fdce in rows] == [
        (0, "0.00", "3"), (50, "1.00", "2"), (200, "4.00", "1"),
    ]  # fmt: skip
