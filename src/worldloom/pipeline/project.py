"""Projects outside the checkout, which run the installed package."""

import re
import runpy
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from ruamel.yaml import YAML

from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.graph import GRAPH_ROOT
from worldloom.pipeline.params import PARAMS_FILE, read_yaml
from worldloom.pipeline.presets import write_preset

VERSION_FILE = Path("worldloom.version")
CHECKOUT_COMMAND = r"^PYTHONPATH=src python stages/(\S+)\.py"


def _write_graph(path: Path) -> None:
    """The checkout's graph, with the package's version in the place of its source files."""
    graph = read_yaml(GRAPH_ROOT / "dvc.yaml")
    for stage in graph["stages"].values():
        stage = stage.get("do", stage)
        stage["cmd"] = re.sub(CHECKOUT_COMMAND, r"worldloom stage \1", stage["cmd"])
        data = [dep for dep in stage["deps"] if not dep.startswith(("src/", "stages/"))]
        stage["deps"] = [*data, str(VERSION_FILE)]
    writer = YAML()
    writer.width = 200
    writer.dump(graph, path)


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


def write_project(folder: Path, preset: str) -> None:
    """Fill an empty folder, and commit it."""
    if not shutil.which("git"):
        raise WorldloomError("git is not installed, and DVC's experiments need it")
    write_preset(folder / PARAMS_FILE, preset)
    _write_graph(folder / "dvc.yaml")
    (folder / VERSION_FILE).write_text(version("worldloom") + "\n")
    (folder / ".gitignore").write_text("/data/\n/reports/\n/dvc_plots/\n/.venv/\n")
    (folder / ".dvc").mkdir()
    for name in (".dvc/config", ".dvc/.gitignore", ".dvcignore"):
        shutil.copyfile(GRAPH_ROOT / name, folder / name)
    _run(folder, "git", "init", "--quiet")
    _commit(folder)


def run_packaged_stage(script: str, arguments: list[str]) -> None:
    path = GRAPH_ROOT / "stages" / f"{script}.py"
    if not path.is_file():
        raise WorldloomError(f"worldloom {version('worldloom')} has no stage script {script}")
    if VERSION_FILE.is_file() and VERSION_FILE.read_text().strip() != version("worldloom"):
        print(
            f"warning: worldloom {version('worldloom')} is installed. Write that in "
            f"{VERSION_FILE}, or DVC will keep the outputs of the version named there.",
            file=sys.stderr,
        )
    sys.argv = [str(path), *arguments]
    runpy.run_path(str(path), run_name="__main__")
