"""Each stage's time, peak memory and files at ten times the episodes of `small`.

    python benchmarks/growth.py [RECIPE...]

Training runs a few steps only, with a small cache that both sizes are past.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path
from typing import Any

from dvc.repo import Repo
from dvc.repo.reproduce import plan_repro

from worldloom.pipeline.arms import overlaid
from worldloom.pipeline.params import read_yaml
from worldloom.pipeline.project import write_project

CACHE_MB = 32
COUNTS = {
    "reason": ["world", "videos"],
    "plan": ["world", "episodes"],
    "cdlam": ["world", "videos"],
    "prm": ["play", "episodes"],
}


def _briefly(block: Any) -> Any:
    if not isinstance(block, dict):
        return block
    shorter = {"steps": 20, "validations": 1} if "lr" in block else {}
    return {key: _briefly(value) for key, value in block.items()} | shorter


def _project(folder: Path, recipe: str, factor: int) -> None:
    folder.mkdir()
    write_project(folder, "small")
    params = overlaid(
        _briefly(read_yaml(folder / "params.yaml")), {"hardware": {"cache_mb": CACHE_MB}}
    )
    own, (block, key) = params[recipe], COUNTS[recipe]
    own["arms"] = dict([next(iter(own["arms"].items()))])
    counts = own[block][key]
    own[block][key] = (
        {k: factor * n for k, n in counts.items()} if isinstance(counts, dict) else factor * counts
    )
    (folder / "params.yaml").write_text(json.dumps(params))


def measure(recipe: str, factor: int) -> dict[str, tuple[float, float, int]]:
    """By stage: seconds, peak megabytes on Linux, and the most files in an output."""
    found = {}
    with tempfile.TemporaryDirectory() as scratch:
        _project(project := Path(scratch, "project"), recipe, factor)
        with chdir(project):
            repo = Repo()
            stages = plan_repro(repo.index.graph, list(repo.stage.collect(f"{recipe}_report")))
        for stage in stages:
            began = time.perf_counter()
            process = subprocess.Popen(stage.cmd.split(), cwd=project, stdout=sys.stderr)
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                sys.exit(f"{stage.name} failed")
            files = max(sum(len(names) for *_, names in os.walk(out.fs_path)) for out in stage.outs)
            found[stage.name] = time.perf_counter() - began, usage.ru_maxrss / 1e3, files
            print(f"{stage.name} at {factor}x: {found[stage.name]}", file=sys.stderr)
    return found


if __name__ == "__main__":
    print("| Stage | Seconds | Times | Peak MB | Growth | Files |\n|---|---|---|---|---|---|")
    for name in sys.argv[1:] or COUNTS:
        small = measure(name, 1)
        large = measure(name, 10)
        for title, (short, low, _) in small.items():
            long, high, count = large[title]
            print(
                f"| `{title}` | {short:.0f}, {long:.0f} | {long / short:.1f} "
                f"| {low:.0f}, {high:.0f} | {high / low - 1:+.0%} | {count} |",
                flush=True,
            )
