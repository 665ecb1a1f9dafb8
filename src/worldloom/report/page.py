"""Self-contained HTML pages. Every value is escaped, so users' text stays text."""

import re
from collections import Counter
from dataclasses import asdict, dataclass, field
from itertools import count
from math import inf
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from worldloom.data.store.folders import read_json, write_json
from worldloom.data.store.sequences import SequenceStore
from worldloom.evaluation.intervals import Estimate
from worldloom.evaluation.scores import Scores
from worldloom.pipeline.errors import WorldloomError
from worldloom.report.tables import Bar, Remark, Table, as_csv, as_latex

TOY_WARNING = "This is the toy preset. It shows that every stage runs; its numbers mean nothing."
# What a score can be, by the last word of its column.
RANGES = {
    "r2": (-inf, 1),
    **dict.fromkeys(["auroc", "success", "lost"], (0, 1)),
    **dict.fromkeys(["correlation", "ari", "ssim"], (-1, 1)),
    **dict.fromkeys(["error", "guessing", "swaps", "fdce", "lpips", "mse", "l1", "l2"], (0, inf)),
}


@dataclass(frozen=True)
class Figure:
    """A picture or a video, as a data URI."""

    uri: str
    caption: str


@dataclass(frozen=True)
class Part:
    """A section of a page. One without a title is its opening. `notes` follow the tables,
    `legend` explains the figures, and `answers` has questions with their answers, by heading."""

    title: str
    text: list[str]
    tables: list[Table] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)
    legend: str = ""
    notes: list[str] = field(default_factory=list)
    answers: dict[str, list[Remark]] = field(default_factory=dict)


def with_interval(estimate: Estimate, spec: str = ".3g", scale: float = 1) -> str:
    """For example "0.52 [0.49, 0.55]"."""
    if estimate.low is None or estimate.high is None:
        return f"{estimate.value * scale:{spec}} [no interval]"
    value, low, high = (
        f"{x * scale:{spec}}" for x in (estimate.value, estimate.low, estimate.high)
    )
    return f"{value} [{low}, {high}]"


def percent(share: Estimate, spec: str = ".1f") -> str:
    return with_interval(share.within(0, 1), spec, 100)


def in_range(estimate: Estimate, column: str) -> Estimate:
    return estimate.within(*RANGES.get(column.rpartition("_")[2], (-inf, inf)))


def score_cell(results: pd.DataFrame, arm: str, column: str, spec: str = ".3g") -> str:
    """An arm's mean of a column with its interval, or nothing where it has no such score."""
    scores = Scores.of(results, arm, column)
    return "" if scores.values.empty else with_interval(in_range(scores.estimate(), column), spec)


def data_part(episodes: SequenceStore) -> Part:
    counts = Counter(record["split"] for record in episodes.records)
    tables = [Table(["split", "videos"], [list(row) for row in counts.most_common()])]
    if skipped := episodes.details["skipped"]:
        tables.append(Table(["skipped", "cause"], [list(row) for row in skipped.items()]))
    return Part("Data", [], tables)


def _as_data(parts: list[Part]) -> dict[str, Any]:
    """A cell is its text, or the fields of its `Bar` or `Remark`."""

    def data(cell: Any) -> Any:
        return asdict(cell) if isinstance(cell, Bar | Remark) else str(cell)

    return {
        "tables": [
            {
                "section": part.title,
                "header": list(map(str, table.header)),
                "rows": [list(map(data, row)) for row in table.rows],
            }
            for part in parts
            for table in part.tables
        ],
        "pictures": [
            {"uri": figure.uri, "caption": part.legend}
            for part in parts
            if not part.title
            for figure in part.figures[:1]
        ],
    }


def _file_name(section: str) -> str:
    return re.sub(r"[\W_]+", "-", section.lower()).strip("-")[:60] or "table"


def read_tables(page: Path) -> dict[str, Table]:
    """The tables of a page that `write_page` wrote, each under a name that suits a file."""
    data = (page / "index" if page.is_dir() else page).with_suffix(".json")
    stored = read_json(data) if data.is_file() else None
    if not isinstance(stored, dict) or "tables" not in stored:
        raise WorldloomError(
            f"{page}: is no report with its tables beside it. Name one such as reports/reason, "
            "once `dvc repro` has built it."
        )
    tables: dict[str, Table] = {}
    for table in stored["tables"]:
        first = _file_name(table["section"])
        name = next(n for i in count(1) if (n := first + f"-{i}" * (i > 1)) not in tables)
        rows = [
            [cell.get("text", "") if isinstance(cell, dict) else cell for cell in row]
            for row in table["rows"]
        ]
        tables[name] = Table(table["header"], rows)
    return tables


def write_page(path: Path, title: str, preset: str, parts: list[Part]) -> None:
    """Beside the page, a JSON file of the same name gets its tables and its opening picture."""
    loader = FileSystemLoader(Path(__file__).parent)
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    environment.filters |= {"csv": as_csv, "latex": as_latex, "file_name": _file_name}
    page = environment.get_template("page.html").render(
        title=title, preset=preset, warning=TOY_WARNING if preset == "toy" else "", parts=parts
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8")
    write_json(path.with_suffix(".json"), _as_data(parts))
