"""Running a released commit's code beside today's."""

import io
import os
import subprocess
import sys
import tarfile
import time
from pathlib import Path

RELEASE = "2fde451"
CHECKOUT = Path(__file__).parents[1]


def released_source(scratch: Path) -> Path:
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=CHECKOUT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(scratch, filter="data")
    return scratch / "src"


def command_seconds(source: Path, *arguments: object) -> float:
    """Of a `worldloom` command from this source. The quickest of three runs has no imports."""
    program = (
        "from timeit import repeat; from worldloom.cli import app; "
        "print(min(repeat(lambda: app(standalone_mode=False), number=1, repeat=3)))"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", program, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": str(source)},
        stderr=subprocess.DEVNULL,
    )
    return float(printed.splitlines()[-1])


def toy_graph_seconds(
    source: Path, project: Path, build: tuple[str, ...] = ("dvc", "repro")
) -> tuple[float, float]:
    """Of `build` in a new toy project from this source, and then with nothing to do."""
    variables = os.environ | {
        "PYTHONPATH": str(source),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "DVC_SITE_CACHE_DIR": str(project.with_suffix(".site")),
    }

    def timed(*command: object) -> float:
        began = time.perf_counter()
        done = subprocess.run(
            list(map(str, command)), cwd=project, env=variables, capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(done.stderr[-2000:])
        return time.perf_counter() - began

    project.mkdir()
    timed("worldloom", "init", ".", "--preset", "toy")
    return timed(*build), timed(*build)
