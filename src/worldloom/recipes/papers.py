"""The papers' own figures, and the layout of each study's tables."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd
from pydantic import Field

from worldloom.evaluation.claims import Better, Claim
from worldloom.pipeline.params import Section, read_yaml
from worldloom.recipes.definitions import PAPER_DATA

PAPERS = Path(__file__).with_name("papers.yaml")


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

    def floors(self, tested: Iterable[Claim]) -> list[str]:
        return self.needs + [claim.id for claim in tested if claim.id in self.needs_if_tested]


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


class Papers(Section):
    data: dict[str, str]
    claims: dict[str, str]
    statements: dict[str, str]
    columns: dict[str, Column]
    studies: dict[str, Study]


def read_papers() -> Papers:
    return Papers(**read_yaml(PAPERS))


def may_quote(results: pd.DataFrame) -> bool:
    """A paper's figures stand only beside results on its data, or on our stand-in for that."""
    return bool(results.attrs.get(PAPER_DATA))


def quotes(paper_data: bool) -> dict[str, str]:
    """By a claim's id, a sentence with the paper's figures and what they were measured on."""
    papers = read_papers()
    return {
        id: f"In the paper, on {papers.data[id.partition('.')[0]]}: {figures}."
        for id, figures in papers.claims.items()
        if paper_data
    }
