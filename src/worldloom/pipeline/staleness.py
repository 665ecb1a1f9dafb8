"""Keeping dvc.lock true.

DVC records a stage's params and inputs when the stage has ended, and its fingerprints are from
when the run began. So a stage fails if any of those has changed since it read them.
"""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from types import FrameType
from typing import Any

from filelock import FileLock

from worldloom.pipeline import imports, processes, resume
from worldloom.pipeline.countdown import PASSED, countdown
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.fingerprints import (
    OPENED,
    Fingerprint,
    filled,
    fingerprints,
    recalled,
    recipe_of,
    remember,
    value_or_none,
    write_fingerprints,
)
from worldloom.pipeline.graph import CODE, GRAPH_FILE, GRAPH_ROOT, PLACEHOLDER, STAGE, script_of
from worldloom.pipeline.links import file_states
from worldloom.pipeline.opened import listening
from worldloom.pipeline.params import (
    PARAMS_FILE,
    PINNED,
    WORLDS,
    read_yaml,
    written_params,
)
from worldloom.pipeline.simulated import note_world

CHOICES = resume.ROOT / "choices.json"  # the systems and the task, as the run began
TRYING = "WORLDLOOM_TRYING"  # set where a params stage runs only to show what it opens
OLDEST_DVC = (3, 68)


def _require_new_dvc() -> None:
    """The `dvc` that runs the graph need not be the one that was installed with worldloom."""
    program = shutil.which("dvc")
    if program and Path(program).parent != Path(sys.executable).parent:
        found = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
    else:
        found = version("dvc")
    if () < tuple(map(int, re.findall(r"\d+", found)[:2])) < OLDEST_DVC:
        raise WorldloomError(
            f"DVC {found.strip()} reuses an old output when a param named size changes. "
            "Install 3.68: pip install 'dvc==3.68.*'"
        )


def fingerprint_all() -> None:
    """The work of the stage `code`. A user's new code is first tried, to see what it opens."""
    _require_new_dvc()
    PASSED.unlink(missing_ok=True)
    imports.recall_summaries(resume.SUMMARIES)
    prints = fingerprints(read_yaml(GRAPH_FILE), read_yaml(PARAMS_FILE))
    tried = recalled(OPENED)
    for recipe in sorted({recipe_of(n) for n, p in prints.items() if p.own and p.key not in tried}):
        script = GRAPH_ROOT / f"stages/{recipe}/params.py"
        # If it fails, so will the params stage, which then says why.
        subprocess.run(
            [sys.executable, "-P", script], env=os.environ | {TRYING: recipe}, capture_output=True
        )
    write_fingerprints(prints)
    remember(CHOICES, {name: repr(found.chosen_by) for name, found in prints.items()})
    imports.save_summaries(resume.SUMMARIES)


class _Inputs:
    """What dvc.yaml declares for the running stage, as it is now."""

    def __init__(self, graph: Mapping[str, Any], name: str) -> None:
        entry = graph["stages"][name]
        stage = entry.get("do", entry)
        self.params = read_yaml(PARAMS_FILE)
        words = re.findall(PLACEHOLDER, stage["cmd"])
        given = dict(zip(words[::-1], sys.argv[:0:-1], strict=False))
        fill = partial(filled, given=given, params=self.params)
        if "key" in given and "item" not in given:
            given["item"] = fill(f"{entry['foreach'][:-1]}.{given['key']}}}")
        self.deps = [fill(dep) for dep in stage.get("deps", ())]
        self.sources = [fill(dep) for dep in stage.get("deps", ()) if dep.startswith("$")]
        self.keys = [fill(key) for key in stage.get("params", ()) if isinstance(key, str)]
        if str(PARAMS_FILE) in self.deps:
            self.keys = list(self.params)
        self.prints = {
            name: found
            for name, found in fingerprints(graph, self.params).items()
            if any(
                (CODE / name).is_relative_to(dep)
                for dep in self.deps
                if dep.startswith("data/code")
            )
        }

    def state(self) -> dict[str, Any]:
        files = (state for source in self.sources for state in file_states(Path(source)))
        values = {f"{key} in {PARAMS_FILE}": value_or_none(self.params, key) for key in self.keys}
        return values | {name: rest for name, *rest in files}

    def outdated(self) -> list[str]:
        """What differs from the fingerprints that DVC is going to record."""
        changed, choices = [], recalled(CHOICES)
        for name, found in self.prints.items():
            if choices.get(name, repr(found.chosen_by)) != repr(found.chosen_by):
                return [f"the choice of a system or task in {PARAMS_FILE}"]
            then = (CODE / name).read_bytes() if (CODE / name).is_file() else b""
            lines = set(then.splitlines()) ^ set(found.text().splitlines())
            changed += [line.decode().partition(" ")[2] for line in lines]
        return changed


def _refuse(changed: list[str], when: str) -> None:
    if names := sorted(set(changed)):
        more = f" and {len(names) - 3} more" if len(names) > 3 else ""
        raise WorldloomError(f"{', '.join(names[:3])}{more} changed {when}")


def _add_opened(
    prints: Mapping[str, Fingerprint], keys: Mapping[str, str], paths: Mapping[str, set[str]]
) -> list[str]:
    """Note each path for the code that opened it. Returns the keys that gained one."""
    known = recalled(OPENED)
    gained: dict[str, set[str]] = {name: set() for name in prints if keys[name] not in known}
    for path, packages in paths.items():
        users = [n for n, p in prints.items() if packages & {m.partition(".")[0] for m in p.own}]
        users = users or list(prints)
        # Arms may share a module. A file that one of them is known to open is not every arm's.
        if any(path in known.get(keys[name], ()) for name in users):
            users = [name for name in users if keys[name] not in known]
        elif TRYING in os.environ:
            users = [name for name in users if keys[name] not in known] or users
        for name in users:
            gained.setdefault(name, set()).add(path)
    for name, added in gained.items():
        known[keys[name]] = sorted({*known.get(keys[name], ()), *added})
    remember(OPENED, known)
    return [keys[name] for name, added in gained.items() if added]


@contextmanager
def _noting_opened(prints: Mapping[str, Fingerprint], outermost: FrameType) -> Iterator[None]:
    """A file that is first opened now joins the stage's fingerprints, before DVC records them."""
    if not (own := {name: found for name, found in prints.items() if found.own}):
        yield
        return
    keys = {name: found.key for name, found in own.items()}  # before that code changes sys.path
    with listening((module for found in own.values() for module in found.own), outermost) as opened:
        yield
    with FileLock(f"{OPENED}.lock"):
        gained = _add_opened(own, keys, opened.read())
        if gained and TRYING not in os.environ:  # other stages may run the same code
            every = fingerprints(read_yaml(GRAPH_FILE), written_params())
            write_fingerprints({
                name: found
                for name, found in every.items()
                if any(part.own and part.key in gained for part in (found, *found.parts))
            })  # fmt: skip


@contextmanager
def inputs_unchanged(outermost: FrameType) -> Iterator[None]:
    """Around a stage that DVC runs. Its work is called from the frame `outermost`."""
    name = os.environ.get(STAGE, "").partition("@")[0]
    graph = read_yaml(GRAPH_FILE) if name and GRAPH_FILE.is_file() else {"stages": {}}
    imports.recall_summaries(resume.SUMMARIES)
    if recipe := os.environ.get(TRYING):
        prints = fingerprints(read_yaml(GRAPH_FILE), read_yaml(PARAMS_FILE))
        with _noting_opened({n: p for n, p in prints.items() if recipe_of(n) == recipe}, outermost):
            yield
        return
    entry = graph["stages"].get(name, {})
    if name == "code" or not script_of(str(entry.get("do", entry).get("cmd"))):
        yield
        return
    if processes.is_worker():  # the process that launched it makes the checks
        with _noting_opened(_Inputs(graph, name).prints, outermost):
            yield
        return

    text = PARAMS_FILE.read_bytes()
    before = _Inputs(graph, name)
    if left := countdown(os.environ[STAGE], graph, before.params):
        print(left, flush=True)
    state = before.state()
    with FileLock(f"{OPENED}.lock"):
        _refuse(before.outdated(), "after the stage `code` ran. Run `dvc repro` again.")
    # An edit that is undone before the end must not reach the stage either.
    pinned = Path(os.environ[resume.FOLDER], PARAMS_FILE)
    pinned.parent.mkdir(exist_ok=True)
    pinned.write_bytes(text)
    os.environ[PINNED] = str(pinned)
    with _noting_opened(before.prints, outermost):
        yield
        imports.forget()
        after = _Inputs(graph, name)
        now = after.state()
        with FileLock(f"{OPENED}.lock"):
            changed = [key for key in state | now if state.get(key) != now.get(key)]
            _refuse(
                changed or after.outdated(),
                "while this stage ran, so its output is not recorded. Run `dvc repro` again. "
                "If you first undo the change, the stage resumes from its saved progress.",
            )
    if name.removesuffix("_data") in WORLDS:
        note_world(name.removesuffix("_data"))
