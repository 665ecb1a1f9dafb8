"""Copy the reports' tables into the docs.

    python benchmarks/results_tables.py [PROJECT] [--only FOLDER] [--data NAME] [--verdicts DIR...]

Between a line `<!-- reports/prm/index.html: Floors -->` and the next `<!-- end -->`, it writes the
tables of that section of the report, or of every section for `*`. Those of a report that was not
built, or is outside FOLDER, stay. `--verdicts` writes only the table with a column a project.
A project on other data has blocks of its own: `--data robot` writes `<!-- robot reports/... -->`.
With no option it also writes the README's table and animations, and the figures of `make bench`.
"""

import argparse
import base64
import io
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import av

from worldloom.data.store.folders import read_json
from worldloom.evaluation.claims import Claim
from worldloom.pipeline.graph import RECIPES
from worldloom.pipeline.params import PARAMS_FILE, read_yaml
from worldloom.recipes.pages import read_findings
from worldloom.recipes.papers import read_papers
from worldloom.report.findings import answer_to, difference_of, verdict_of
from worldloom.report.tables import DRAWN

ROOT = Path(__file__).parents[1]
HEADLINES = {
    "C-JEPA": ["reason.learns_collisions", "reason.masking_helps_counterfactual",
               "plan.pixels_beats_random", "plan.masking_helps"],
    "CD-LAM": ["cdlam.beats_still", "cdlam.debiasing_lowers_fdce"],
    "PRM": ["prm.published_beats_still"],
}  # fmt: skip
ANIMATED = "reason", "plan"
BLOCK = re.compile(r"(<!-- (?:(\w+) )?(reports/\S+): (.+?) -->\n).*?(<!-- end -->)", re.S)


def _text(cell: str | dict[str, str]) -> str:
    """A claim's cell is cut to its id and measure, with which its small print starts."""
    if isinstance(cell, dict):
        name, _, metric = cell["detail"].partition(";")[0].partition(": ")
        return f"`{name.partition('.')[2]}`: {metric}"
    return re.sub(r"([|<*\\])", r"\\\1", " ".join(cell.split()))


def _table(rows: list[list[str]]) -> str:
    header, *lines = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([header, "|---" * len(rows[0]) + "|", *lines])


def _with_block(document: str, name: str, rows: list[list[str]]) -> str:
    block = rf"(?s)(?<=<!-- {name} -->\n).*?(?=<!-- end -->)"
    return re.sub(block, lambda _: f"\n{_table(rows)}\n\n", document, count=1)


def _markdown(header: list[str], rows: list[list[Any]]) -> str:
    kept = [number for number, name in enumerate(header) if name != DRAWN]
    return _table([[_text(row[number]) for number in kept] for row in (header, *rows)])


def with_tables(
    document: str, project: Path, only: Path = Path("reports"), data: str | None = None
) -> str:
    def block(found: re.Match[str]) -> str:
        opening, source, report, title, end = found.groups()
        if source != data or not Path(report).is_relative_to(only):
            return found[0]
        if not (written := (project / report).with_suffix(".json")).is_file():
            print(f"{report} is not built, so its table '{title}' stays.")
            return found[0]
        tables = [
            f"**{table['section']}**\n\n" * (title == "*")
            + _markdown(table["header"], table["rows"])
            for table in read_json(written)["tables"]
            if table["section"] and title in ("*", table["section"])
        ]
        if not tables:
            sys.exit(f"error: {report} has no table under '{title}'")
        return opening + "\n" + "\n\n".join(tables) + "\n\n" + end

    return BLOCK.sub(block, document)


def with_verdicts(document: str, projects: list[Path]) -> str:
    """A floor gets a row only if some run does not support it."""
    folders = (sorted(file.parent for file in p.glob("reports/*/claims.json")) for p in projects)
    runs = [{claim.id: claim for claim in read_findings(own).claims} for own in folders]
    kinds = {id: claim.kind for run in runs for id, claim in run.items()}
    floors = {id for id, kind in kinds.items() if kind == "floor"}
    held = [{id for id in floors & set(run) if run[id].verdict == "supported"} for run in runs]

    def cell(claim: Claim | None) -> str:
        return f"{difference_of(claim)}, {verdict_of(claim)}" if claim else "left out"

    rows = [
        ["claim", *(f"seed {read_yaml(project / PARAMS_FILE)['seed']}" for project in projects)],
        ["Floors supported", *(f"{len(own)} of {len(floors)}" for own in held)],
        *(
            [f"`{id}`", *(cell(run.get(id)) for run in runs)]
            for id in kinds
            if not all(id in own for own in held)
        ),
    ]
    return _with_block(document, "verdicts", rows)


def with_headlines(document: str, project: Path) -> str:
    """Each paper's main claims, after the floors that show its model at work."""
    findings = read_findings(project / "reports" / recipe for recipe in RECIPES)
    claims, figures = {claim.id: claim for claim in findings.claims}, read_papers().claims
    rows = [
        [paper, findings.questions[id], str(figures.get(id, "")), answer_to(claims[id])]
        for paper, ids in HEADLINES.items()
        for id in ids
    ]
    header = ["Paper", "Question", "In the paper", "Here, with the paper's model"]
    return _with_block(document, "headlines", [header, *rows])


def with_speeds(document: str, details: dict[str, dict[str, Any]]) -> str:
    """The benchmarks against the peer have a table of their own, as they may be run apart."""

    def row(name: str) -> list[str]:
        own = details[name]
        named = (key for key in own if key not in ("ratio", "tries"))
        others = "; ".join(f"{key.replace('_', ' ')} {own[key]:.3g}" for key in named)
        return [f"`{name}`", f"{own['ratio']:.3g}", others]

    for block, peer in (("speeds", False), ("peer speeds", True)):
        if rows := [row(name) for name in details if name.startswith("peer_") == peer]:
            header = ["Name", "Ratio", "The figures behind it"]
            document = _with_block(document, block, [header, *rows])
    return document


def write_animation(report: Path, out: Path) -> None:
    """A report's first video, as a GIF."""
    uri = read_json(report / "index.json")["pictures"][0]["uri"]
    with av.open(io.BytesIO(base64.b64decode(uri.partition(",")[2])), "r") as video:
        duration = 1000 / float(video.streams.video[0].average_rate or 10)
        first, *rest = (frame.to_image() for frame in video.decode(video=0))
    first.save(out, save_all=True, append_images=rest, duration=duration, loop=0)


def _rewrite(name: str, change: Callable[..., str], *arguments: Any) -> None:
    (ROOT / name).write_text(change((ROOT / name).read_text("utf-8"), *arguments), "utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path, nargs="?", default=Path())
    parser.add_argument("--only", type=Path, default=Path("reports"))
    parser.add_argument("--data")
    parser.add_argument("--verdicts", type=Path, nargs="+")
    given = parser.parse_args()
    if given.verdicts:
        _rewrite("docs/results.md", with_verdicts, given.verdicts)
        sys.exit()
    _rewrite("docs/results.md", with_tables, given.project, given.only, given.data)
    reports = given.project / "reports"
    if given.only == Path("reports") and not given.data:
        if (reports / "index.html").is_file():
            _rewrite("README.md", with_headlines, given.project)
            for recipe in ANIMATED:
                write_animation(reports / recipe, ROOT / f"docs/{recipe}.gif")
        if (details := reports / "bench_details.json").is_file():
            _rewrite("docs/performance.md", with_speeds, read_json(details))
