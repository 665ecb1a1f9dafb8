"""Each stage's time, peak memory and files, at one size and at ten times its episodes.

    python benchmarks/growth.py [NAME...]

A recipe's name starts from `small`. `clevrer` ends at full CLEVRER's count of videos and questions,
with tiny videos. Training runs a few steps only, with a small cache that both sizes are past. Each
stage is run by DVC, so its hashing counts too.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import Any

from dvc.repo import Repo
from dvc.repo.reproduce import plan_repro

from worldloom.pipeline.arms import overlaid
from worldloom.pipeline.params import read_yaml
from worldloom.pipeline.project import write_project

CACHE_MB = 32
TENTH_OF_CLEVRER = {
    "world": {
        "videos": {"train": 1000, "validation": 500, "test": 500},
        "descriptive_questions": 11,
        "choice_questions": 2,
    },
    "vqa": {"programs": None},
}
DVC = [sys.executable, "-m", "dvc", "repro", "--single-item"]
COUNTS = {
    "reason": ["world", "videos"],
    "plan": ["world", "episodes"],
    "cdlam": ["world", "videos"],
    "prm": ["play", "episodes"],
}


def _briefly(block: Any) -> Any:
    if not isinstance(block, dict):
        return block
    # Without a trained mask network there would be no objects, and later stages would be skipped.
    if "geometry" in block or "poses" in block:
        return block
    shorter = {"steps": 20, "validations": 1} if "lr" in block else {}
    return {key: _briefly(value) for key, value in block.items()} | shorter


def _project(folder: Path, name: str, factor: int) -> str:
    """Returns its recipe."""
    folder.mkdir()
    recipe = name if name in COUNTS else "reason"
    write_project(folder, "small" if name in COUNTS else "toy")
    params = _briefly(read_yaml(folder / "params.yaml"))
    params = overlaid(params, {"hardware": {"cache_mb": CACHE_MB}, recipe: {"seeds": [0]}})
    if name == "clevrer":
        params = overlaid(params, {recipe: TENTH_OF_CLEVRER})
    own, (block, key) = params[recipe], COUNTS[recipe]
    own["arms"] = dict([next(iter(own["arms"].items()))])
    counts = own[block][key]
    own[block][key] = (
        {k: factor * n for k, n in counts.items()} if isinstance(counts, dict) else factor * counts
    )
    (folder / "params.yaml").write_text(json.dumps(params))
    return recipe


def measure(name: str, factor: int) -> dict[str, tuple[float, float, int]]:
    """By stage: CPU seconds, peak megabytes on Linux, and the most files in an output."""
    found = {}
    with tempfile.TemporaryDirectory() as scratch:
        recipe = _project(project := Path(scratch, "project"), name, factor)
        with chdir(project):
            repo = Repo()
            stages = plan_repro(repo.index.graph, list(repo.stage.collect(f"{recipe}_report")))
        for stage in stages:
            process = subprocess.Popen([*DVC, stage.name], cwd=project, stdout=sys.stderr)
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                sys.exit(f"{stage.name} failed")
            files = max(sum(len(names) for *_, names in os.walk(out.fs_path)) for out in stage.outs)
            found[stage.name] = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3, files
            print(f"{stage.name} at {factor}x: {found[stage.name]}", file=sys.stderr)
    return found


if __name__ == "__main__":
    os.environ["WORLDLOOM_COLD_START"] = "1"  # or a stage would be no child of DVC's
    print("| Stage | Seconds | Times | Peak MB | Growth | Files |\n|---|---|---|---|---|---|")
    for name in sys.argv[1:] or [*COUNTS, "clevrer"]:
        small = measure(name, 1)
        large = measure(name, 10)
        for title, (short, low, _) in small.items():
            long, high, count = large[title]
            print(
                f"| `{title}` | {short:.0f}, {long:.0f} | {long / short:.1f} "
                f"| {low:.0f}, {high:.0f} | {high / low - 1:+.0%} | {count} |",
                flush=True,
            )
