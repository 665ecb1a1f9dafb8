"""Running DVC in temporary projects."""

import json
import re
import sys
from functools import cache

from helpers import ROOT, command

from worldloom.params import overlaid, read_yaml


def dvc(project, *words, check=True, env=None):
    # DVC keeps some state for each project outside it.
    outside = {"DVC_SITE_CACHE_DIR": str(project.parent / "dvc-site")}
    return command("dvc", *words, cwd=project, check=check, env=outside | (env or {}))


def ran(done):
    return set(re.findall(r"Running stage '(.*?)'", done.stdout))


def read(path):
    return json.loads(path.read_text())


def set_params(project, changes):
    params = overlaid(read_yaml(project / "params.yaml"), changes)
    (project / "params.yaml").write_text(json.dumps(params))


@cache
def installed_wheel(folder):
    """Build the wheel and install it in `folder`. Returns the variables that select it."""
    command(
        sys.executable,
        "-m",
        "hatchling",
        "build",
        "--target",
        "wheel",
        "--directory",
        folder / "dist",
        cwd=ROOT,
    )
    (wheel,) = folder.glob("dist/*.whl")
    command(
        sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", folder, wheel
    )
    variables = {"PYTHONPATH": str(folder)}
    where = command(
        sys.executable,
        "-c",
        "import worldloom; print(worldloom.__file__)",
        cwd=folder.parent,
        env=variables,
    )
    assert where.stdout.startswith(str(folder))
    return variables


def toy_project(tmp_path_factory, recipe):
    """A project that the built wheel made with `worldloom init`, and built one recipe in."""
    project, wheel = (
        tmp_path_factory.mktemp(recipe) / "project",
        installed_wheel(tmp_path_factory.getbasetemp() / "wheel"),
    )
    command("worldloom", "init", project, "--preset", "toy", env=wheel)
    dvc(project, "repro", f"{recipe}_report", env=wheel)
    return project


def run_example(page):
    """Run the first Python block of a docs page, and return its variables."""
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)[1], names)
    return names
