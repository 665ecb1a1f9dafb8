"""Where dvc.yaml, DVC's settings and the stage scripts are, and where the stages write."""

import os
import re
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# A wheel carries them inside the package; a checkout has them at its root.
GRAPH_ROOT = _PACKAGE / "template" if (_PACKAGE / "template").is_dir() else _PACKAGE.parents[1]
GRAPH_FILE = Path("dvc.yaml")
CODE = Path("data/code")  # the fingerprints
RECIPES = ("reason", "plan", "cdlam", "prm")
STAGE = "DVC_STAGE"  # the variable in which DVC names the stage that it runs

PLACEHOLDER = r"\$\{(.*?)\}"
CHECKOUT_COMMAND = r"PYTHONPATH=src python stages/(?:run\.py )?([\w/]+)(?:\.py)?"
PROJECT_COMMAND = r"worldloom stage ([\w/]+)"


def recipes_in(graph: Path = GRAPH_FILE) -> tuple[str, ...]:
    """All, unless this is the graph of a project from `worldloom init --recipe`."""
    text = graph.read_text("utf-8") if graph.is_file() else ""
    return tuple(recipe for recipe in RECIPES if f"{recipe}_params" in text) or RECIPES


def located(path: str) -> Path:
    """An experiment that runs in a copy of the project finds what Git lacks in the project."""
    return Path(path) if os.path.exists(path) else Path(os.environ.get("DVC_ROOT", ""), path)


def is_output(path: Path) -> bool:
    """Whether it is in a folder that stages write, even by way of a link."""
    folders = [CODE, Path("reports"), *(Path("data", recipe) for recipe in RECIPES)]
    roots = Path(), Path(os.environ.get("DVC_ROOT", ""))
    return any(
        Path(whole(path)).is_relative_to(whole(root / folder))
        for whole in (os.path.abspath, os.path.realpath)
        for root in roots
        for folder in folders
    )


def script_of(command: str) -> str | None:
    """Its path from GRAPH_ROOT."""
    found = re.search(CHECKOUT_COMMAND, command) or re.search(PROJECT_COMMAND, command)
    return f"stages/{found[1]}.py" if found else None
