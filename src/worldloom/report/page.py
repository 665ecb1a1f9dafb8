"""Self-contained HTML pages. Every value is escaped, so users' text stays text."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from worldloom.stats.bootstrap import Estimate
from worldloom.stats.claims import ONE_SEED, Claim, Scores, Side, parse_claims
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


def percent(share: Estimate, spec: str = ".1f") -> str:
    """A share as a percentage. The seeds' spread can carry an interval past 0 or 100: it is cut."""
    low, high = (None if x is None else min(1.0, max(0.0, x)) for x in (share.low, share.high))
    return with_interval(Estimate(share.value, low, high), spec, 100)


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


def floor_warnings(claims: list[Claim]) -> list[str]:
    """A warning for each floor that is not supported."""
    return [
        f"The floor {claim.id} is {claim.verdict}, so no claim that rests on it gets a verdict. "
        f"Its {claim.metric} is {_side(claim.treatment)}, against {_side(claim.control)}. "
        f"{_note(claim)}".strip()
        for claim in claims
        if claim.kind == "floor" and claim.verdict != "supported"
    ]


def _side(side: Side) -> str:
    return f"{side.value:.3g} ({side.name})"


def _note(claim: Claim) -> str:
    return " ".join(claim.note.replace(ONE_SEED, "").split())


def claims_part(*recipe_folders: Path, papers: Mapping[str, str] | None = None) -> Part:
    """The claims that these recipes' `eval` stages wrote, beside what the `papers` report."""
    claims: list[Claim] = []
    left_out: dict[str, str] = {}
    for folder in recipe_folders:
        left_out |= read_json(folder / "claims_left_out.json")
        claims += parse_claims(read_json(folder / "claims.json"))
    rows = [
        {
            "claim": f"{claim.id}\n{claim.metric} ({claim.better} is better)",
            **({"in the paper": papers.get(claim.id, "no figure")} if papers else {}),
            "ours": _side(claim.treatment),
            "control": _side(claim.control),
            "difference": with_interval(Estimate(claim.difference, claim.low, claim.high), "+.3f"),
            "verdict": claim.verdict,
            "kind": claim.kind or "",
            "episodes": claim.n,
            "seeds": claim.seeds,
            "note": _note(claim),
        }
        for claim in claims
    ]
    text = [
        "Each claim is a paired comparison on test episodes, with a 95% interval. A floor must be "
        "supported, or the model is broken. The other kinds are reported whichever way they fall."
    ]
    if any(row["seeds"] == 1 for row in rows):
        text.append("With one seed, training variance is not covered.")
    if papers:
        text.append(
            "The papers' data and scale differ from ours, so their figures and ours are not alike."
        )
    text += [f"{name} is left out. {reason}" for name, reason in left_out.items()]
    tables = [Table(list(rows[0]), [list(row.values()) for row in rows])] if rows else []
    return Part("Claims", text, tables, warnings=floor_warnings(claims))


def write_page(path: Path, title: str, preset: str, parts: list[Part]) -> None:
    loader = FileSystemLoader(Path(__file__).parent)
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    page = environment.get_template("page.html").render(
        title=title, preset=preset, warning=TOY_WARNING if preset == "toy" else "", parts=parts
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8")
