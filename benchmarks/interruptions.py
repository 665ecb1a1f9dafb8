"""Kill `dvc repro` at seeded random moments, and check that it ends as an unbroken run does.

    python benchmarks/interruptions.py [KILLS]

It builds the toy graph twice in a temporary folder, with more videos and steps, so that most of the
time is in extraction and training. The kills are SIGKILL and Ctrl-C by turns. A run can end before
its last kill, so the default of 24 leaves room for 20 to land, and only those are counted.
"""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from worldloom.data.store.manifests import digest
from worldloom.pipeline.arms import overlaid
from worldloom.pipeline.params import read_yaml
from worldloom.pipeline.project import write_project

ENVIRONMENT = {"PYTHONUNBUFFERED": "1", "OMP_NUM_THREADS": "1"}  # the two runs go side by side
# The files that DVC rewrites in place, and what it says of each when a kill has cut it short.
CUT_SHORT = {
    "dvc.lock": r"dvc\.lock'( validation failed| is invalid|, YAML)",
    ".dvc/tmp/rwlock": "Unable to read RWLock-file",
}
STEPS = {"steps": 200}
# With each recipe's target, the last stage that trains. Later ones record how long they took.
TARGETS = [
    "reason_vqa@cjepa-0",
    "plan_train@cjepa-0",
    "cdlam_adapt@cdlam-0",
    "prm_decoder@prm_stable-0",
]
LONGER = {
    "reason": {
        "world": {"videos": {"train": 100}},
        "encoders": {"motion": {"features": {"videos": 100}, "train": {"steps": 400}}},
        "train": {"steps": 1000},
        "vqa": {"programs": {"probes": {"train": {"steps": 1000}}}},
    },
    "plan": {"world": {"episodes": 80}, "train": {"steps": 1000}},
    "cdlam": {
        "world": {"videos": {"human": 20, "robot": 20}},
        "masks": {"budget": 28},
        "pretrain": {"lam": {"train": STEPS}, "acwm": {"train": STEPS}},
        "lam": {"train": STEPS},
        "acwm": STEPS,
        "adapt": STEPS,
    },
    "prm": {
        "train": STEPS,
        "arms": {"prm_stable": {"options": {"refit": STEPS}}},
        "decoder": {"train": {"steps": 600}},
    },
}


def repro(
    project: Path, target: str, seconds: float | None = None, how: int = 0
) -> tuple[bool, str]:
    """Whether it ended by itself before being sent `how` after `seconds`, and what it printed."""
    with subprocess.Popen(
        ["dvc", "repro", target], cwd=project, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
        text=True, start_new_session=True, env=os.environ | ENVIRONMENT,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's `&` ignores it
    ) as process:  # fmt: skip
        try:
            output = process.communicate(timeout=seconds)[0]
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, how)
            return False, process.communicate()[0]
    for file, complaint in CUT_SHORT.items():
        if process.returncode and re.search(complaint, output):
            print(f"The last kill cut {file} short. Deleting it, as the docs say.", flush=True)
            (project / file).unlink()
            return repro(project, target, seconds, how)
    if process.returncode:
        sys.exit(f"`dvc repro {target}` failed:\n{output[-3000:]}")
    return True, output


def contents(path: Path) -> object:
    return digest(path) if path.is_dir() else path.is_file() and path.read_bytes()


def main(folder: Path, kills: int) -> None:
    whole, broken = folder / "whole", folder / "broken"
    rng = np.random.default_rng(0)
    done = 0
    resumed = 0
    for project in (whole, broken):
        project.mkdir()
        write_project(project, "toy")
        (project / "params.yaml").write_text(
            json.dumps(overlaid(read_yaml(project / "params.yaml"), LONGER))
        )

    def unbroken(target: str) -> float:
        began = time.monotonic()
        repro(whole, target)
        return time.monotonic() - began

    shares = np.array_split(range(kills), len(TARGETS))
    durations = ThreadPoolExecutor(1).map(unbroken, TARGETS)
    for target, share, seconds in zip(TARGETS, shares, durations, strict=True):
        # The waits add up to less than an unbroken run, so that most kills find it running.
        weights = rng.uniform(0.6, 1.4, len(share))
        waits = 0.9 * seconds * weights / weights.sum()
        for number, wait in [*zip(share, waits, strict=True), (0, None)]:
            how = signal.SIGINT if number % 2 else signal.SIGKILL
            ended, output = repro(broken, target, wait, how)
            resumed += len(re.findall(": resuming", output))
            if not ended:
                done += 1
                stage = ["DVC's start", *re.findall("Running stage '(.*?)'", output)][-1]
                print(f"{how.name} after {wait:.1f} s, in {stage}", flush=True)
    # By the files themselves, since a kill can cut entries from dvc.lock and leave it valid.
    stages = read_yaml(whole / "dvc.lock")["stages"].values()
    expected = [out["path"] for stage in stages for out in stage["outs"]]
    differing = [path for path in expected if contents(whole / path) != contents(broken / path)]
    print(
        f"{done} kills, {resumed} resumptions. {len(differing)} of {len(expected)} outputs differ."
    )
    sys.exit("\n".join(differing) or 0)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 24)
