"""Running a released commit's code beside today's."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

RELEASE = "2fde451"
CHECKOUT = Path(__file__).parents[1]


def released_source(scratch: Path) -> Path:
    archive = subprocess.check_output(["git", "archive", RELEASE, "src"], cwd=CHECKOUT)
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
