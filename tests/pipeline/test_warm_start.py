"""Forked stages behave as ones that start afresh. This process stands in for DVC."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks its stages")

STAGE = """
import json, os, sys, time
from worldloom.pipeline.warm_start import continue_in_a_fork

continue_in_a_fork()
import own
print(json.dumps({
    "warm": "torch" in sys.modules, "pid": os.getpid(), "server": os.getppid(), "own": own.VALUE,
    "stage": os.environ["DVC_STAGE"], "folder": os.getcwd(), "arguments": sys.argv[1:],
    "experiment": os.environ.get("DVC_EXP_NAME"),
}), flush=True)
match sys.argv[1]:
    case "refuse": sys.exit("error: no")
    case "crash": 1 / 0
    case "killed": os.kill(os.getpid(), 9)
    case "wait": time.sleep(600)
    case "echo": print(input())
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("warm")
    (folder / "stage.py").write_text(STAGE)
    (folder / "own.py").write_text("VALUE = 1")
    assert not ran(folder, "starts the server", DVC_EXP_NAME="first")["warm"]
    server = psutil.Process(ran(folder, "")["server"])
    yield folder
    server.kill()


def start(folder, word, **variables):
    stable = {key: value for key, value in os.environ.items() if key != "PYTEST_CURRENT_TEST"}
    return subprocess.Popen(
        [sys.executable, folder / "stage.py", word],
        cwd=folder, env=stable | {"DVC_STAGE": word} | variables, text=True,
        stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )  # fmt: skip


def ran(folder, word, **variables):
    stage = start(folder, word, **variables)
    out, err = stage.communicate("typed\n", timeout=120)
    first, *rest = out.splitlines()
    return json.loads(first) | {"rest": rest, "err": err, "code": stage.returncode}


def test_a_fork_has_the_libraries_and_its_own_arguments_streams_and_code(folder):
    (folder / "own.py").write_text("VALUE = 'edited'")
    found = ran(folder, "echo")
    wanted = {"warm": True, "own": "edited", "stage": "echo", "arguments": ["echo"], "code": 0}
    assert found | wanted | {"folder": str(folder), "rest": ["typed"], "err": ""} == found


def test_dvcs_variables_are_the_stages_own_and_not_the_servers(folder):
    for name, variables in ((None, {}), ("second", {"DVC_EXP_NAME": "second"})):
        found = ran(folder, "", **variables)
        assert (found["warm"], found["experiment"]) == (True, name)


@pytest.mark.parametrize(
    ("word", "code", "said"),
    [("refuse", 1, "error: no"), ("crash", 1, "ZeroDivisionError"), ("killed", 137, "")],
)
def test_a_failure_reaches_dvc(folder, word, code, said):
    found = ran(folder, word)
    assert (found["warm"], found["code"]) == (True, code)
    assert said in found["err"]


def test_ctrl_c_interrupts_the_fork_and_spares_the_server(folder):
    stage = start(folder, "wait")
    found = json.loads(stage.stdout.readline())
    for pid in (found["server"], found["pid"]):
        os.kill(pid, signal.SIGINT)
    assert "KeyboardInterrupt" in stage.communicate(timeout=60)[1]
    assert stage.returncode == 130
    assert ran(folder, "")["server"] == found["server"]


def test_killing_a_stage_kills_its_fork(folder):
    stage = start(folder, "wait")
    fork = psutil.Process(json.loads(stage.stdout.readline())["pid"])
    stage.kill()
    stage.communicate(timeout=60)
    assert not psutil.wait_procs([fork], timeout=60)[1]


def test_a_cold_start_can_be_asked_for(folder):
    assert not ran(folder, "", WORLDLOOM_COLD_START="1")["warm"]


def two_stages(folder, **variables):
    """What the second one printed, under a DVC of their own."""
    dvc = (
        "import os, subprocess, sys\n"
        "for _ in range(2):\n"
        "    subprocess.run([sys.executable, 'stage.py', ''], env=os.environ | {'DVC_STAGE': ''})"
    )
    out = subprocess.check_output(
        [sys.executable, "-c", dvc], cwd=folder, env=os.environ | variables, timeout=120
    )
    return json.loads(out.splitlines()[1])


def test_the_server_ends_with_dvc(folder):
    found = two_stages(folder)
    assert found["warm"]
    servers = [p for p in psutil.process_iter() if p.pid == found["server"]]
    left = psutil.wait_procs(servers, timeout=5)[1]
    assert all(server.status() == psutil.STATUS_ZOMBIE for server in left)


def test_a_stage_does_its_own_work_if_a_library_does_not_load(folder, tmp_path):
    (tmp_path / "pandas.py").write_text("raise OSError")
    assert not two_stages(folder, PYTHONPATH=str(tmp_path))["warm"]
