"""The files under data/code, by which DVC learns that the code of a stage has changed.

Each lists files with their hashes. There is one for each stage. Each arm and encoder has two more:
under `models` for the code that runs its checkpoint, and under `trainers` for all that makes it.
`own_task` lists the user's code that `plan` plays in or with. A `decode` stage's file also lists
the linked folders in its source.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from worldloom.pipeline import resume
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.graph import CODE, GRAPH_ROOT, script_of
from worldloom.pipeline.imports import (
    Hashes,
    module_hashes,
    recall_summaries,
    save_summaries,
    script_hashes,
)
from worldloom.pipeline.links import linked_hashes
from worldloom.pipeline.params import NAME, value_at
from worldloom.pipeline.systems import places, system_of, task_modules

KNOWN_FILES = resume.ROOT / "file_hashes.json"


def _content_hash(path: Path) -> str:
    """Weights may take minutes to read, so a hash is kept while the file's size and time hold."""
    known = {}
    with suppress(OSError, ValueError):
        known = json.loads(KNOWN_FILES.read_bytes())
    key = f"{path} {path.stat().st_size} {path.stat().st_mtime_ns}"
    if key not in known:
        with path.open("rb") as file:
            known[key] = hashlib.file_digest(file, "sha256").hexdigest()[:16]
        KNOWN_FILES.parent.mkdir(parents=True, exist_ok=True)
        KNOWN_FILES.write_text(json.dumps(known))
    return str(known[key])


def _named_files(option: Any) -> Iterator[Path]:
    """The files that options name. A folder needs a slash, or any word might be taken for one."""
    if isinstance(option, Mapping | list):
        for value in option.values() if isinstance(option, Mapping) else option:
            yield from _named_files(value)
    elif isinstance(option, str):
        with suppress(OSError, ValueError, RuntimeError):  # text that no path could be
            path = Path(option).expanduser()
            if path.is_file():
                yield path
            elif "/" in option and not CODE.resolve().is_relative_to(path.resolve()):
                yield from (file for file in path.rglob("*") if file.is_file())


def _system_hashes(params: Mapping[str, Any]) -> Iterator[tuple[str, Hashes]]:
    """A mistake in the params is passed over: the params stage, which comes next, explains it."""
    for place in places():
        blocks = None
        with suppress(WorldloomError):
            blocks = value_at(params, place)
        for name, block in blocks.items() if isinstance(blocks, Mapping) else ():
            if re.fullmatch(NAME, str(name)) and isinstance(block, Mapping):
                with suppress(WorldloomError):
                    system = system_of(place, name, block)
                    named = _named_files(block.get("options"))
                    files = {
                        f"{path.as_posix()} (named in options)": _content_hash(path)
                        for path in named
                    }
                    for kind, training in (("models", False), ("trainers", True)):
                        hashes = module_hashes(system.modules(training)) | files
                        yield f"{kind}/{place.replace('.', '/')}/{name}", hashes


def _sources(params: Mapping[str, Any]) -> dict[str, list[Path]]:
    """By recipe."""
    found = {}
    for key in ("reason.source", "plan.source", "cdlam.sources"):
        with suppress(WorldloomError):
            value = value_at(params, key)
            paths = value.values() if isinstance(value, Mapping) else [value]
            folders = (Path(path) for path in paths if isinstance(path, str) and path)
            found[key.partition(".")[0]] = list(folders)
    return found


def write_fingerprints(graph: Mapping[str, Any], params: Mapping[str, Any]) -> None:
    """For the contents of dvc.yaml and of params.yaml."""
    recall_summaries(resume.SUMMARIES)
    listings = dict(_system_hashes(params))
    listings["own_task"] = {}
    with suppress(WorldloomError, AttributeError):  # as above
        listings["own_task"] = module_hashes(task_modules(value_at(params, "plan")))
    listings["own_task"] = listings["own_task"] or {"(none)": "-"}  # DVC warns of an empty file
    for name, stage in graph["stages"].items():
        script = script_of(str(stage.get("do", stage)["cmd"]))
        if script and (GRAPH_ROOT / script).is_file():
            listings[name] = script_hashes(GRAPH_ROOT, script)
    for recipe, sources in _sources(params).items():
        for source in sources:
            listings.setdefault(f"{recipe}_decode", {}).update(linked_hashes(source))
    for place in places():
        for kind in ("models", "trainers"):
            (CODE / kind / place.replace(".", "/")).mkdir(parents=True, exist_ok=True)
    for name, hashes in listings.items():
        lines = (f"{hashes[file]} {file}\n" for file in sorted(hashes))
        (CODE / name).write_bytes("".join(lines).encode())
    save_summaries(resume.SUMMARIES)
