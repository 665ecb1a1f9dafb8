"""`worldloom run`, through real DVC on a made-up graph."""

import json

import pytest
from helpers import command
from projects import plain_dvc as dvc
from projects import ran

# Each arm waits until the other has started, so they end only if they run at once.
GRAPH = """
stages:
  code:
    cmd: cp source.txt code.txt
    always_changed: true
    outs: [code.txt]
  arm:
    foreach: [a, b]
    do:
      cmd: >-
        touch ${item}.started && echo ${item} >> runs &&
        timeout 60 sh -c 'until [ -e a.started -a -e b.started ]; do sleep 0.1; done' &&
        cat code.txt ${item}.in > ${item}.out
      deps: [code.txt, "${item}.in"]
      outs: ["${item}.out"]
  join:
    cmd: echo join >> runs && cat a.out b.out > joined && ! grep bad joined
    deps: [a.out, b.out]
    outs: [joined]
"""


@pytest.fixture
def project(tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    for name, text in {"dvc.yaml": GRAPH, "source.txt": "c", "a.in": "1", "b.in": "2"}.items():
        (project / name).write_text(text)
    dvc(project, "init", "--no-scm")
    return project


def run(project, *words, check=True):
    """What it printed, and the stages that ran."""
    (project / "runs").write_text("")
    site = {"DVC_SITE_CACHE_DIR": str(project.parent / "dvc-site")}
    done = command("worldloom", "run", *words, cwd=project, check=check, env=site)
    return done, sorted((project / "runs").read_text().split())


def test_arms_run_at_once_and_only_what_changed_runs_again(project):
    assert run(project)[1] == ["a", "b", "join"]
    assert (project / "joined").read_text() == "c1c2"
    assert ran(dvc(project, "repro")) == set()
    assert "Everything is up to date" in run(project)[0].stdout

    (project / "b.in").write_text("3")
    assert run(project)[1] == ["b", "join"]
    (project / "source.txt").write_text("d")
    assert run(project, "arm@a")[1] == ["a"]


def test_a_failure_names_its_stage_and_quotes_its_log(project):
    (project / "b.in").write_text("bad input")
    done, _ = run(project, check=False)
    assert done.returncode
    assert "error: join failed" in done.stdout
    assert "bad input" in done.stdout
    assert set(json.loads(dvc(project, "status", "--json").stdout)) == {"code", "join"}

    done, _ = run(project, "nowhere", check=False)
    assert done.returncode
    assert "nowhere" in done.stdout
    assert "Traceback" not in done.stdout
