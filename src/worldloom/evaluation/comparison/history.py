"""What Git holds of DVC's experiments: the latest one, and the params that each started from."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from worldloom.pipeline.errors import WorldloomError

WORKSPACE = "workspace"
EXPERIMENT_REFS = "refs/exps/??/*/*"  # the baseline commit's hash in two parts, then the name
# Besides its -S params, `dvc exp run` adds these to the workspace that it stashes.
OVERRIDDEN = ("params.yaml", "repro.dat", ".dvc")


@dataclass(frozen=True)
class Commit:
    hash: str
    time: int
    parents: list[str]
    subject: str

    @classmethod
    def parse(cls, line: str) -> "Commit":
        hash, time, parents, subject = line.split("|", 3)
        return cls(hash, int(time), parents.split(), subject)


@dataclass(frozen=True)
class History:
    """Of the project in `root`."""

    root: Path

    def _git(self, *words: str, given: str = "", check: bool = True) -> str:
        done = subprocess.run(
            ["git", *words],
            cwd=self.root,
            env=os.environ | {"LC_ALL": "C"},
            input=given,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        if check and done.returncode:
            raise WorldloomError(f"`git {words[0]}` failed: {done.stderr.strip()}")
        return done.stdout

    def read(self, revision: str, path: str) -> bytes | None:
        """A file's contents, or None where the revision has no such file."""
        if revision == WORKSPACE:
            return (self.root / path).read_bytes() if (self.root / path).is_file() else None
        command = ["git", "cat-file", "blob", f"{revision}:./{path}"]
        done = subprocess.run(command, cwd=self.root, capture_output=True)
        return None if done.returncode else done.stdout

    def experiments(self) -> dict[str, Commit]:
        """By hash, the latest first. A commit's `subject` is its experiment's name."""
        lines = self._git(
            "for-each-ref",
            "--sort=-committerdate",
            "--format=%(objectname)|%(committerdate:unix)|%(parent)|%(refname:lstrip=4)",
            EXPERIMENT_REFS,
        )
        return {commit.hash: commit for commit in map(Commit.parse, lines.splitlines())}

    def _dropped(self) -> list[Commit]:
        """The commits that nothing refers to, the latest first."""
        # It fails on any flaw in the repository, and lists them all the same.
        lines = self._git("fsck", "--unreachable", "--connectivity-only", check=False)
        hashes = [line.split()[2] for line in lines.splitlines() if "unreachable commit" in line]
        if not hashes:
            return []
        log = self._git(
            "log", "--no-walk", "--stdin", "--format=%H|%ct|%P|%s", given="\n".join(hashes)
        )
        return [Commit.parse(line) for line in log.splitlines()]

    def start_of(self, experiment: Commit) -> str | None:
        """A commit of the workspace as `dvc exp run` found it, before it set any param.

        DVC stashes the workspace, sets the params and stashes it again under the experiment's
        name. It drops both stashes, and Git keeps them for two weeks. There is no first stash if
        the workspace had no changes.
        """
        stashes = [c for c in self._dropped() if c.parents[:1] == experiment.parents[:1]]
        queued = [c for c in stashes if "dvc-exp:" in c.subject and c.time <= experiment.time]
        own = next((c for c in queued if c.subject.endswith(f":{experiment.subject}")), None)
        if own is None:
            return None
        earlier = [c.time for c in (*queued, *self.experiments().values()) if c.time < own.time]
        for stash in stashes:
            if stash.subject.startswith("WIP on") and max([0, *earlier]) <= stash.time <= own.time:
                changed = self._git("diff", "--name-only", stash.hash, own.hash).splitlines()
                if all(path.endswith(OVERRIDDEN) for path in changed):
                    return stash.hash
        return None
