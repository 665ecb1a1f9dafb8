"""The files under data/code, by which DVC learns of changes that it cannot see for itself.

Each lists files with their hashes. There is one for each stage. Each arm and encoder has two more:
under `models` for the code that runs its checkpoint, and under `trainers` for all that makes it.
Beside code they list the files that a user's class opens, models that are loaded from a folder,
the checkpoints that `init` names, and the parts of a source that DVC passes over. One under
`params` stands for a block of params, since DVC parses params.yaml again for every stage that
names one itself.
"""

import hashlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from worldloom.pipeline import resume
from worldloom.pipeline.arms import INIT
from worldloom.pipeline.errors import WorldloomError, printable
from worldloom.pipeline.graph import CODE, GRAPH_ROOT, PLACEHOLDER, RECIPES, located, script_of
from worldloom.pipeline.imports import Hashes, module_hashes, script_hashes, stored_hash
from worldloom.pipeline.links import file_states, short_hash, unseen_hashes
from worldloom.pipeline.params import NAME, is_simulated, sources_in, value_at
from worldloom.pipeline.systems import cdlam_systems, groups, system_of, task_modules

KNOWN_FILES = resume.ROOT / "files.json"
OPENED = resume.ROOT / "opened.json"
PARAM_FILES = f"{CODE.as_posix()}/params/"  # and then a dotted key
TASK_FILE = "data/plan/task.json"  # a stage that depends on it plays the task
TASK_KEYS = ("task", "options", "success", "proprio", "variants")
PARAM, SIZES = " (param)", " (sizes)"  # follow the name of a param, and of a source


def recalled(file: Path) -> dict[str, Any]:
    """A note under data/.progress, which is safe to delete or to cut short."""
    with suppress(OSError, ValueError):
        return dict(json.loads(file.read_bytes()))
    return {}


def remember(file: Path, note: Mapping[str, Any]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    unfinished = file.with_suffix(f".{os.getpid()}")  # stages run side by side
    unfinished.write_text(json.dumps(note))
    unfinished.replace(file)


def _path_hashes(paths: list[Path]) -> Hashes:
    """Weights may take minutes to read, so a hash is kept while the file's size and time hold."""
    known = recalled(KNOWN_FILES) if paths else {}
    count, hashes = len(known), {}
    for path in paths:
        name = printable(path.as_posix())
        if path.is_dir():
            names = sorted(p.name for p in path.iterdir() if not p.name.startswith((".", "__py")))
            hashes[f"{name} (its names)"] = short_hash(names)
        elif path.is_file():
            key = f"{name} {path.stat().st_size} {path.stat().st_mtime_ns}"
            hashes[name] = known[key] = known.get(key) or stored_hash(path)
        else:
            hashes[name] = "-"
    if len(known) > count:
        remember(KNOWN_FILES, known)
    return hashes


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
                files = (file for file in path.rglob("*") if file.is_file())
                yield from (f for f in files if not {".git", "__pycache__"} & set(f.parts))


def _model_folders(block: Any) -> Iterator[str]:
    """Each `model` in a block of params, as an option would name it if it were a folder."""
    for key, value in block.items() if isinstance(block, Mapping) else ():
        if key in ("model", "dino") and isinstance(value, str) and value != INIT:
            yield f"{value}/"
        yield from _model_folders(value)


def _checkpoint_hashes(block: Any) -> Hashes:
    """Of each `init` in a block of params, by its path as written, wherever it is found."""
    found: Hashes = {}
    for key, value in block.items() if isinstance(block, Mapping) else ():
        folder = located(value) if key == INIT and isinstance(value, str) else None
        if folder and os.path.isfile(folder / "worldloom.json"):  # or the params stage says why
            hashes = _path_hashes(sorted(filter(Path.is_file, folder.glob("[!.]*"))))
            found[f"{printable(value)} (checkpoint)"] = short_hash(list(hashes.values()))
        found |= _checkpoint_hashes(value)
    return found


@dataclass
class Fingerprint:
    """What one file under data/code lists."""

    script: str | None = None
    modules: list[str] = field(default_factory=list)
    own: list[str] = field(default_factory=list)  # those of the modules that are a user's
    chosen_by: Any = None  # the params that name the modules, and their options
    named: list[Any] = field(default_factory=list)  # params that may name files
    starts: list[Any] = field(default_factory=list)  # params that may have an `init`
    sources: list[Path] = field(default_factory=list)
    listed: Mapping[str, Any] = field(default_factory=dict)  # hashes of params, by key
    parts: list["Fingerprint"] = field(default_factory=list)  # it lists their files too
    sized: list[str] = field(default_factory=list)  # sources, by their files' names and sizes

    @property
    def key(self) -> str:
        """Under it, OPENED has what the user's code opened. Other code may open other files."""
        told = repr([self.chosen_by, sorted(module_hashes(self.own).items()), self.modules])
        return hashlib.sha256(told.encode()).hexdigest()[:16]

    def hashes(self) -> Hashes:
        opened = recalled(OPENED).get(self.key, []) if self.own else []
        found = _path_hashes([*map(Path, opened), *_named_files(self.named)])
        found |= {f"{key}{PARAM}": str(value) for key, value in self.listed.items()}
        for block in self.starts:
            found |= _checkpoint_hashes(block)
        for part in self.parts:
            found |= part.hashes()
        for name in self.sized:
            found[name + SIZES] = short_hash([state[:2] for state in file_states(Path(name))])
        for source in self.sources:
            found |= unseen_hashes(source)
        found |= script_hashes(GRAPH_ROOT, self.script) if self.script else {}
        return found | module_hashes(self.modules) or {"(none)": "-"}  # DVC warns of an empty file

    def text(self) -> bytes:
        return "".join(f"{hash} {name}\n" for name, hash in sorted(self.hashes().items())).encode()


def value_or_none(params: Mapping[str, Any], key: str) -> Any:
    """A mistake in the params is passed over: the params stage, which comes next, explains it."""
    with suppress(WorldloomError):
        return value_at(params, key)
    return None


def filled(text: str, given: Mapping[str, str], params: Mapping[str, Any]) -> str:
    """A line of dvc.yaml, with each `${name}` from what is `given` or else from the params."""
    return re.sub(PLACEHOLDER, lambda m: str(given.get(m[1]) or value_or_none(params, m[1])), text)


def _block(params: Mapping[str, Any], key: str) -> dict[str, Any]:
    return dict(found) if isinstance(found := value_or_none(params, key), Mapping) else {}


def _of_systems(params: Mapping[str, Any]) -> Iterator[tuple[str, Fingerprint]]:
    for place in groups():
        for name in _block(params, place):
            block = _block(params, place)[name]
            if re.fullmatch(NAME, str(name)) and isinstance(block, Mapping):
                with suppress(WorldloomError):
                    system = system_of(place, name, block)
                    for kind in ("models", "trainers"):
                        yield f"{kind}/{place.replace('.', '/')}/{name}", Fingerprint(
                            modules=system.modules(training=kind == "trainers"),
                            own=[system.name.partition(":")[0]] * system.is_own,
                            chosen_by=[kind, system.name, block.get("options")],
                            named=[block.get("options"), *_model_folders(block)],
                            # An arm's file has the hash of each checkpoint that it inherits.
                            starts=[block] * (kind == "trainers" and place.endswith(".encoders")),
                        )  # fmt: skip


def _of_cdlam_arms(params: Mapping[str, Any]) -> Iterator[tuple[str, Fingerprint]]:
    for arm in (str(arm) for arm in _block(params, "cdlam.arms") if re.fullmatch(NAME, str(arm))):
        with suppress(WorldloomError, AttributeError, KeyError, TypeError):  # in mistaken params
            options = _block(params, "cdlam.lam.options") | _block(
                params, f"cdlam.arms.{arm}.lam.options"
            )
            paths = options.get("path") or {}
            folders = [
                f"{path}/" for path in (paths.values() if isinstance(paths, dict) else [paths])
            ]
            for model, system in cdlam_systems(params["cdlam"], arm).items():
                own = model == "lam"
                for kind in ("models", "trainers"):
                    yield f"{kind}/cdlam/{model}s/{arm}", Fingerprint(
                        modules=system.modules(training=kind == "trainers"),
                        own=[system.name.partition(":")[0]] * system.is_own,
                        chosen_by=[kind, system.name, own and options],
                        named=[options, folders, *_model_folders(options)] * own,
                    )  # fmt: skip


def recipe_of(fingerprint: str) -> str:
    if fingerprint == "own_task":
        return "plan"
    return fingerprint.split("/")[1] if "/" in fingerprint else fingerprint.partition("_")[0]


def _origin(
    recipe: str,
    graph: Mapping[str, Any],
    params: Mapping[str, Any],
    prints: Mapping[str, Fingerprint],
) -> Fingerprint:
    def leads_to_results(name: str) -> bool:
        return recipe_of(name) == recipe and name not in (f"{recipe}_params", f"{recipe}_report")

    stages = (e.get("do", e) for name, e in graph["stages"].items() if leads_to_results(name))
    read = {str(key).partition(".")[0] for stage in stages for key in stage.get("params", ())}
    sources = [source for key, source in sources_in(params).items() if key.startswith(recipe)]
    sources += map(str, _block(params, f"{recipe}.published_slots").values())
    return Fingerprint(
        listed={
            key: short_hash(params[key])
            for key in {recipe, "hardware", *read}
            if key in (params or ())
        },
        starts=[_block(params, recipe)],
        parts=[found for name, found in prints.items() if leads_to_results(name)],
        sized=[s for s in sources if not is_simulated(recipe, s)],
    )


def fingerprints(graph: Mapping[str, Any], params: Mapping[str, Any]) -> dict[str, Fingerprint]:
    """By name, for the contents of dvc.yaml and of params.yaml. Nothing is hashed yet."""
    found = defaultdict(Fingerprint, [*_of_systems(params), *_of_cdlam_arms(params)])
    players = ["own_task"]
    for name, entry in graph["stages"].items():
        stage = entry.get("do", entry)
        script = script_of(str(stage["cmd"]))
        if script and (GRAPH_ROOT / script).is_file():
            found[name].script = script
            keys = [name.removesuffix("_params")] * name.endswith("_params")
            found[name].starts = [_block(params, str(k)) for k in stage.get("params", keys)]
            players += [name] * (TASK_FILE in stage.get("deps", ()))
        for key in (
            dep.removeprefix(PARAM_FILES)
            for dep in stage.get("deps", ())
            if dep.startswith(PARAM_FILES)
        ):
            found[f"params/{key}"].listed = {key: short_hash(value_or_none(params, key))}
            found[f"params/{key}"].starts = [_block(params, key)]

    plan = _block(params, "plan")
    world = _block(params, "plan.world")
    for name in players:
        found[name].modules = found[name].own = task_modules({**plan, "world": world})
        found[name].chosen_by = [plan.get(key) for key in TASK_KEYS]
        found[name].named += [plan.get("options"), plan.get("variants")]
    ids = [
        id for ids in _block(params, "prm.games").values() if isinstance(ids, list) for id in ids
    ]
    ids.append(value_or_none(params, "prm.play.policy"))
    games = sorted({str(id).partition(":")[0] for id in ids if ":" in str(id)})
    for name in ("prm_params", "prm_data", "prm_targets", "prm_rollout"):
        found[name].modules = found[name].own = games

    for part in ("masks", "verbs"):
        found[f"cdlam_{part}"].named += _model_folders(_block(params, f"cdlam.{part}"))
    for key, source in sources_in(params).items():
        recipe = key.partition(".")[0]
        if is_simulated(recipe, source):
            continue
        reader = found["prm_data" if recipe == "prm" else f"{recipe}_decode"]
        reader.sources.append(Path(source))
        if recipe == "prm":  # whose source is optional, and so cannot be named in dvc.yaml
            reader.named.append(f"{source}/")
    return dict(found) | {f"origins/{r}": _origin(r, graph, params, found) for r in RECIPES}


def write_fingerprints(prints: Mapping[str, Fingerprint]) -> None:
    for name, fingerprint in prints.items():
        (CODE / name).parent.mkdir(parents=True, exist_ok=True)
        (CODE / name).unlink(missing_ok=True)  # it may be a link into DVC's cache
        (CODE / name).write_bytes(fingerprint.text())
