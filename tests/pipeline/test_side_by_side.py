"""`worldloom run`, through real DVC on a made-up graph."""

import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from helpers import command
from projects import plain_dvc as dvc
from projects import ran

from worldloom.pipeline.fork_server import is_alive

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


def test_the_user_sees_each_warning_and_the_device_once(project):
    (project / "say").write_text(
        'echo device: cpu; echo "x.py:3: UserWarning: odd $1"; echo routine; echo > $1'
    )
    say = "sh say ${item}"
    stages = {"say": {"foreach": ["a", "b"], "do": {"cmd": say, "outs": ["${item}"]}}}
    (project / "dvc.yaml").write_text(json.dumps({"stages": stages}))
    lines = run(project)[0].stdout.replace("\r", "\n").splitlines()
    assert {"say@a: UserWarning: odd a", "say@b: UserWarning: odd b"} <= set(lines)
    assert lines.count("device: cpu") == 1
    assert not [line for line in lines if "routine" in line]


def until(condition):
    for _ in range(1200):
        if condition():
            return True
        time.sleep(0.1)
    return False


@pytest.mark.parametrize(
    ("target", "number"),
    [("main", signal.SIGTERM), ("main", signal.SIGKILL), ("worker", signal.SIGKILL)],
)
def test_no_process_outlives_a_run_that_is_stopped(project, target, number):
    stages = {"slow": {"cmd": "echo $PPID > worker.tmp; mv worker.tmp worker; sleep 600; true"}}
    (project / "dvc.yaml").write_text(json.dumps({"stages": stages}))
    main = subprocess.Popen(
        [sys.executable, "-c", "from worldloom.cli import main; main()", "run", "--jobs", "1"],
        cwd=project,
        env=os.environ | {"DVC_SITE_CACHE_DIR": str(project.parent / "dvc-site")},
        stderr=subprocess.PIPE,
        text=True,
    )
    started = psutil.Process(main.pid).children
    assert until(lambda: "sleep" in [process.name() for process in started(recursive=True)])
    processes = started(recursive=True)
    os.kill(main.pid if target == "main" else int((project / "worker").read_text()), number)
    said = main.communicate(timeout=120)[1]
    assert main.returncode
    assert until(lambda: not any(map(is_alive, processes)))
    assert "Traceback" not in said
    assert ("error: a process was killed while running slow" in said) == (target == "worker")


def test_params_that_are_nested_too_deeply_get_one_line(project):
    (project / "params.yaml").write_text("seed: " + "[" * 5000 + "]" * 5000)
    assert run(project, check=False)[0].stdout == (
        "error: params.yaml: its blocks or lists are nested too deeply\n"
    )
