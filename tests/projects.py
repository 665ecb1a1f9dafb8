"""Running DVC in temporary projects."""

import json
import re
import shutil
import sys
from functools import cache, partial

from helpers import ROOT, command

from worldloom.data.store.manifests import digest
from worldloom.pipeline.arms import overlaid
from worldloom.pipeline.params import read_yaml


def dvc(project, *words, check=True, env=None, quick=True):
    # DVC keeps some state for each project outside it.
    outside = {"DVC_SITE_CACHE_DIR": str(project.parent / "dvc-site")}
    if words[0] == "repro" or words[:3] == ("exp", "run", "reason_report"):
        # A fork server belongs to the first process outside a stage, so this test run's
        # commands then share one, if their other variables agree.
        outside |= {"DVC_STAGE": "tests", "PYTEST_CURRENT_TEST": ""}
    program = (sys.executable, "-P", ROOT / "tests/quick_dvc.py") if quick else ("dvc",)
    return command(*program, *words, cwd=project, check=check, env=outside | (env or {}))


plain_dvc = partial(dvc, quick=False)


def ran(done):
    """Less the stage `code`, which always runs."""
    return set(re.findall(r"Running stage '(.*?)'", done.stdout)) - {"code"}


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
    """A project that the built wheel made with `worldloom init --recipe`, and built."""
    project, wheel = (
        tmp_path_factory.mktemp(recipe) / "project",
        installed_wheel(tmp_path_factory.getbasetemp() / "wheel"),
    )
    command("worldloom", "init", project, "--preset", "toy", "--recipe", recipe, env=wheel)
    done = dvc(project, "repro", env=wheel)
    assert (project / "reports/index.html").is_file()
    left = re.findall(r"at most (\d+) of its", done.stdout)
    assert list(map(int, left)) == list(range(len(ran(done)) - 2, 0, -1))
    return project


def run_example(page):
    """Run the first Python block of a docs page, and return its variables."""
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)[1], names)
    return names


def study_block(name, recipe):
    return read_yaml(ROOT / f"src/worldloom/pipeline/presets/study-{name}.yaml")[recipe]


def assert_same_in_two_processes(project, script, step, output, *arguments):
    """Rerun an extraction stage in parts of two items, in one process and then in two."""
    wrapper = project.parent / "in_pairs.py"
    wrapper.write_text(
        "import runpy, worldloom.pipeline.stage, worldloom.data.store.parts\n"
        "worldloom.data.store.parts.MIN_ITEMS = 2\n"
        f"main = runpy.run_path({str(ROOT / 'stages' / script)!r})[{step!r}]\n"
        "worldloom.pipeline.stage.run(main, distributed=[main])\n"
    )
    params, kept = (
        (project / "params.yaml").read_text(),
        (project / output).rename(project.parent / "kept"),
    )
    digests = []
    for processes in (1, 2):
        set_params(project, {"processes": processes})
        command(sys.executable, wrapper, *arguments, cwd=project, env={"OMP_NUM_THREADS": "1"})
        assert list((project / output).rglob("part1"))
        digests.append(digest(project / output))
        shutil.rmtree(project / output)
    kept.rename(project / output)
    (project / "params.yaml").write_text(params)
    assert digests[0] == digests[1]


def add_examples(project, *names):
    for name in names:
        shutil.copy(ROOT / f"examples/{name}.py", project)
