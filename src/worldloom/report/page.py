"""Self-contained HTML pages. Every value is escaped, so users' text stays text."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from worldloom.stats.bootstrap import Estimate
from worldloom.stats.claims import Scores
from worldloom.store.folders import read_json
from worldloom.store.sequences import SequenceStore

TOY_WARNING = "This is the toy preset. It shows that every stage runs; its numbers mean nothing."


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[Any]]


@dataclass(frozen=True)
class Figure:
    """A picture or a video, as a data URI."""

    uri: str
    caption: str


@dataclass(frozen=True)
class Part:
    """A section of a page."""

    title: str
    text: list[str]
    tables: list[Table] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)


def with_interval(estimate: Estimate, spec: str = ".3g", scale: float = 1) -> str:
    """For example "0.52 [0.49, 0.55]"."""
    if estimate.low is None or estimate.high is None:
        return f"{estimate.value * scale:{spec}} [no interval]"
    value, low, high = (
        f"{x * scale:{spec}}" for x in (estimate.value, estimate.low, estimate.high)
    )
    return f"{value} [{low}, {high}]"


def score_cell(results: pd.DataFrame, arm: str, column: str, spec: str = ".3g") -> str:
    """An arm's mean of a column with its interval, or nothing where it has no such score."""
    scores = Scores.of(results, arm, column)
    return "" if scores.values.empty else with_interval(scores.estimate(), spec)


def data_part(episodes: SequenceStore) -> Part:
    counts = Counter(record["split"] for record in episodes.records)
    tables = [Table(["split", "videos"], [list(row) for row in counts.most_common()])]
    if skipped := episodes.details["skipped"]:
        tables.append(Table(["skipped", "cause"], [list(row) for row in skipped.items()]))
    return Part("Data", [], tables)


def claims_part(*recipe_folders: Path) -> Part:
    """The claims that these recipes' `eval` stages wrote."""
    header = [
        "claim",
        "verdict",
        "metric",
        "treatment",
        "control",
        "difference",
        "episodes",
        "seeds",
        "note",
    ]
    rows, text = [], ["Each claim is a paired comparison on test episodes, with a 95% interval."]
    for folder in recipe_folders:
        for claim in read_json(folder / "claims.json"):
            sides = [claim["treatment"], claim["control"]]
            rows.append([
                claim["id"],
                claim["verdict"],
                f"{claim['metric']} ({claim['better']} is better)",
                *(f"{side['name']}: {side['value']:.3g}" for side in sides),
                with_interval(Estimate(claim["difference"], claim["low"], claim["high"]), "+.3f"),
                claim["n"],
                claim["seeds"],
                claim["note"],
            ])  # fmt: skip
        left_out = read_json(folder / "claims_left_out.json")
        text += [f"{name} is left out. {reason}" for name, reason in left_out.items()]
    return Part("Claims", text, [Table(header, rows)])


def write_page(path: Path, title: str, preset: str, parts: list[Part]) -> None:
    loader = FileSystemLoader(Path(__file__).parent)
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    page = environment.get_template("page.html").render(
        title=title, preset=preset, warning=TOY_WARNING if preset == "toy" else "", parts=parts
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8")
