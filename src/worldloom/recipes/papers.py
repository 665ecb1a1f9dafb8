"""The papers' own figures, and the layout of each study's tables."""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import pandas as pd
from pydantic import Field

from worldloom.evaluation.claims import Better, Claim, Claims, Systems
from worldloom.evaluation.evidence import Rerun
from worldloom.pipeline.params import Section, read_yaml, written_params
from worldloom.recipes.definitions import OURS, PAPER_DATA
from worldloom.recipes.runs import fixed_arms

PAPERS = Path(__file__).with_name("papers.yaml")


def _floor_under(arm: str, usual: str, tested: Sequence[Claim], ours: Systems) -> str | None:
    """A floor tests one arm, and speaks for those that run the same systems and encoder.

    Floors whose ids end alike, as `pixels_beats_random` and `state_beats_random` do, are one test
    of different arms. Where results do not say what their arms run, all rest on the `usual` one.
    """
    test = "_".join(usual.rpartition(".")[2].split("_")[-2:])
    alike = sorted((c for c in tested if c.id.endswith(test)), key=lambda c: c.id != usual)
    if own := [floor.id for floor in alike if floor.treatment.name == arm]:
        return own[0]
    if not (ours and alike):
        return usual
    return next((c.id for c in alike if ours.get(c.treatment.name) == ours.get(arm)), None)


class Column(Section):
    """A column without `better` is a fact about the run, and gets no interval.

    `needs` has the floors that the score rests on, and `outputs` names what it is a score of.
    """

    title: str
    better: Better | None = None
    percent: bool = False
    format: str = ".3g"
    needs: list[str] = Field(default_factory=list)
    needs_if_tested: list[str] = Field(default_factory=list)
    outputs: str = "outputs"

    def floors(self, tested: Sequence[Claim], ours: Systems, *arms: str) -> list[str]:
        """The ids of the floors that these arms rest on."""
        ids = self.needs + [claim.id for claim in tested if claim.id in self.needs_if_tested]
        found = (_floor_under(arm, id, tested, ours) for id in ids for arm in arms)
        return list(dict.fromkeys(filter(None, found)))


class Row(Section):
    """`paper` has the paper's figures by column. `control` is an arm to set this one against."""

    arm: str
    label: str
    control: str | None = None
    paper: dict[str, str] = Field(default_factory=dict)


class StudyTable(Section):
    """Each row is compared with its control, or the table's, on the first column.

    `paper` is text that quotes the paper's figures.
    """

    title: str
    text: str = ""
    paper: str = ""
    control: str | None = None
    columns: list[str]
    rows: list[Row]


class Study(Section):
    recipe: str
    differences: str
    tables: list[StudyTable]


class Figures(Section):
    treatment: float
    control: float
    unit: str = ""

    def __str__(self) -> str:
        return f"{self.treatment:.2f}{self.unit} against {self.control:.2f}{self.unit}"


class Papers(Section):
    data: dict[str, str]
    claims: dict[str, Figures | str]
    questions: dict[str, str]
    columns: dict[str, Column]
    studies: dict[str, Study]


@cache
def read_papers() -> Papers:
    return Papers(**read_yaml(PAPERS))


def may_quote(results: pd.DataFrame) -> bool:
    """A paper's figures stand only beside results on its data, or on our stand-in for that."""
    return bool(results.attrs.get(PAPER_DATA))


def ours_in(results: pd.DataFrame) -> Systems:
    return dict(json.loads(results.attrs.get(OURS, "{}")))


def quotes(paper_data: bool) -> dict[str, str]:
    """By a claim's id, a sentence with the paper's figures and what they were measured on."""
    papers = read_papers()
    return {
        id: f"In the paper, on {papers.data[id.partition('.')[0]]}: {figures}."
        for id, figures in papers.claims.items()
        if paper_data
    }


def write_claims(claims: Claims, recipe: str, ours: Systems, paper_data: bool) -> None:
    """Into the recipe's reports, with what params.yaml and the paper say of them."""
    claims.ours, claims.fixed = ours, fixed_arms(recipe)
    claims.rerun = Rerun(recipe, written_params())
    claims.reported = {
        id: (figures.treatment, figures.control)
        for id, figures in read_papers().claims.items()
        if paper_data and isinstance(figures, Figures)
    }
    claims.write(Path("reports", recipe), quotes(paper_data))
