"""Projects outside the checkout, which run the installed package."""

import re
import runpy
import shutil
import subprocess
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.graph import (
    CHECKOUT_COMMAND,
    GRAPH_FILE,
    GRAPH_ROOT,
    PROJECT_COMMAND,
    RECIPES,
    recipes_in,
)
from worldloom.pipeline.params import PARAMS_FILE
from worldloom.pipeline.presets import is_committed, write_preset

IGNORED = (
    "/built-in",
    "/data/",
    "/reports/",
    "/weights/",
    "/dvc_plots/",
    "/.venv/",
    "__pycache__/",
)


def _project_graph(recipes: Sequence[str]) -> str:
    """The checkout's, less the other recipes' sections and the lines that name their reports."""
    graph = (GRAPH_ROOT / GRAPH_FILE).read_text("utf-8")
    for other in set(RECIPES) - set(recipes):
        graph = re.sub(rf"(?s)  # ---- {other}:.*?(?=  # ---- )", "", graph)
        graph = re.sub(rf".* reports/{other}/.*\n", "", graph)
    graph = graph.removesuffix("\nplots:\n")
    return re.sub(CHECKOUT_COMMAND, r"worldloom stage \1", graph)


def _run(folder: Path, *command: str) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise WorldloomError(f"`{' '.join(command)}` failed: {done.stderr.strip()}")


def _commit(folder: Path) -> None:
    _run(folder, "git", "add", "--all")
    # DVC commits each experiment, so a machine with no Git identity needs one in the project.
    for key, fallback in (("user.name", "worldloom"), ("user.email", "worldloom@localhost")):
        if subprocess.run(["git", "config", key], cwd=folder, capture_output=True).returncode:
            _run(folder, "git", "config", key, fallback)
    _run(folder, "git", "commit", "--message", "Start a worldloom project")


def write_project(folder: Path, preset: str, recipes: Sequence[str] = RECIPES) -> None:
    """Fill an empty folder, and commit it."""
    if not shutil.which("git"):
        raise WorldloomError("git is not installed, and DVC's experiments need it")
    if unknown := [recipe for recipe in recipes if recipe not in RECIPES]:
        raise WorldloomError(f"no recipe named {unknown[0]}. Choose from {', '.join(RECIPES)}.")
    write_preset(folder / PARAMS_FILE, preset, recipes)
    (folder / GRAPH_FILE).write_text(_project_graph(recipes), "utf-8")
    (folder / ".gitignore").write_text("\n".join(IGNORED) + "\n")
    (folder / ".dvc").mkdir()
    for name in (".dvc/config", ".dvc/.gitignore", ".dvcignore"):
        shutil.copyfile(GRAPH_ROOT / name, folder / name)
    _run(folder, "git", "init", "--quiet")
    _commit(folder)


def upgrade_project() -> bool:
    """Give the project in this folder the installed graph. Returns whether that was another."""
    graph = GRAPH_FILE.read_text("utf-8") if GRAPH_FILE.is_file() else ""
    if not re.search(PROJECT_COMMAND, graph):
        raise WorldloomError(f"{GRAPH_FILE}: not here, or not of a project from `worldloom init`")
    installed = _project_graph(recipes_in())
    if graph == installed:
        return False
    if not is_committed(GRAPH_FILE):
        raise WorldloomError(f"{GRAPH_FILE}: has changes that would be lost. Commit them first.")
    GRAPH_FILE.write_text(installed, "utf-8")
    return True


def run_packaged_stage(script: str, arguments: list[str]) -> None:
    """A graph of another release would declare the wrong inputs, so no stage runs under one."""
    graph = GRAPH_FILE.read_text("utf-8") if GRAPH_FILE.is_file() else ""
    for named in (script, *re.findall(PROJECT_COMMAND, graph)):
        if not (GRAPH_ROOT / f"stages/{named}.py").is_file():
            raise WorldloomError(
                f"{GRAPH_FILE}: runs {named}, which worldloom {version('worldloom')} does not "
                "have. Run `worldloom upgrade`, and follow the changelog."
            )
    path = GRAPH_ROOT / f"stages/{script}.py"
    sys.argv = [str(path), *arguments]
    runpy.run_path(str(path), run_name="__main__")
