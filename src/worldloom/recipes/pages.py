"""The order of a report, and the parts that all recipes' reports share."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from worldloom.data.store.folders import MANIFEST, read_json
from worldloom.data.store.manifests import read_manifest
from worldloom.recipes.papers import read_papers
from worldloom.report.findings import Findings
from worldloom.report.page import Figure, Part, write_page
from worldloom.report.tables import Table

BEST = 2  # pictures


def read_findings(folders: Iterable[Path]) -> Findings:
    return Findings.read(folders, read_papers().questions)


def write_report(folder: Path, title: str, preset: str, parts: Sequence[Part], best: Part) -> None:
    """A recipe's page. The first pictures of `best`, one of the `parts`, move to its top."""
    findings = read_findings([folder])
    opening = replace(findings.opening(), figures=best.figures[:BEST], legend=best.legend)
    details = [replace(p, figures=p.figures[BEST:]) if p is best else p for p in parts]
    details = [part for part in details if part.text or part.tables or part.figures]
    write_page(folder / "index.html", title, preset, [opening, *findings.parts(), *details])


def _first_picture(data: Path) -> list[Figure]:
    """A report of an earlier release wrote none."""
    return [Figure(**picture) for picture in read_json(data)["pictures"]] if data.is_file() else []


def write_index(
    folder: Path, preset: str, recipes: Mapping[str, str], studies: Iterable[str]
) -> None:
    """The page of the whole run. `recipes` has each one's title."""
    findings = {name: read_findings([folder / name]) for name in recipes}
    broken = [
        name
        for name, found in findings.items()
        if not found.floors or any(claim.verdict != "supported" for claim in found.floors)
    ]
    lead = (
        f"The models of {', '.join(broken)} are not shown to work."
        if broken
        else "Every recipe passes all its floors."
    )
    summaries = [
        replace(
            findings[name].opening(),
            title=f"{name}: {title}",
            figures=_first_picture(folder / name / "index.json"),
            links={"The report": f"{name}/index.html"},
        )
        for name, title in recipes.items()
    ]
    links = {f"Study: {name}": f"studies/{name}/index.html" for name in studies}
    claims = (replace(p, warnings=[]) for p in read_findings(folder / n for n in recipes).parts())
    opening = Part("", [] if broken else [lead], warnings=[lead] if broken else [], links=links)
    write_page(folder / "index.html", "worldloom", preset, [opening, *summaries, *claims])


def seen_part(checkpoints: Mapping[str, Path]) -> Part:
    """By label. A folder that holds no checkpoint, or one that was not trained, gets no row."""
    rows = [
        [f"{label} {part}".strip(), *(count.get(key, "") for key in ("seen", "of", "unit", "init"))]
        for label, folder in checkpoints.items()
        if (folder / MANIFEST).is_file()
        for part, count in read_manifest(folder, "checkpoint").get("seen", {}).items()
    ]
    text = ["With the first seed: of all that each model could draw on, how many its batches held."]
    header = ["model", "seen", "of", "", "started from"]
    columns = len(header) - (not any(row[-1] for row in rows))
    tables = [Table(header[:columns], [row[:columns] for row in rows])] if rows else []
    return Part("Training data", text if rows else ["No model recorded its batches."], tables)
