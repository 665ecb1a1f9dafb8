"""Running DVC in temporary projects."""

import json
import re

from helpers import ROOT, command

from worldloom.params import overlaid, read_yaml


def dvc(project, *words, check=True):
    # DVC keeps some state for each project outside it.
    outside = {"DVC_SITE_CACHE_DIR": str(project.parent / "dvc-site")}
    return command("dvc", *words, cwd=project, check=check, env=outside)


def ran(done):
    return set(re.findall(r"Running stage '(.*?)'", done.stdout))


def read(path):
    return json.loads(path.read_text())


def set_params(project, changes):
    params = overlaid(read_yaml(project / "params.yaml"), changes)
    (project / "params.yaml").write_text(json.dumps(params))


def toy_project(tmp_path_factory, recipe):
    """A project from `worldloom init`, with one recipe built."""
    project = tmp_path_factory.mktemp(recipe) / "project"
    command("worldloom", "init", project, "--preset", "toy")
    dvc(project, "repro", f"{recipe}_report")
    return project


def run_example(page):
    """Run the first Python block of a docs page, and return its variables."""
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)[1], names)
    return names
