"""Presets: overlays on the default params, which are the `small` preset.

One that `extends` others is laid over their own overlays, in order, but not over what they extend.
It first `empties` the blocks that it names, so as to list all their arms or encoders itself.
"""

import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from io import StringIO
from itertools import count
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from worldloom.pipeline.arms import FROM
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.graph import GRAPH_FILE, RECIPES, recipes_in
from worldloom.pipeline.params import BUILT_IN, WORLDS, read_yaml, sources_in, value_at
from worldloom.pipeline.systems import groups, own_parts

FOLDER = Path(__file__).parent
DEFAULTS = "small"
# What describes the user's data and machine, rather than the size of the experiment.
KEPT = (
    "source", "sources", "read", "published_slots", "actions.source", "actions.kind",
    "actions.columns", "actions.check", "actions.wrist_cameras",
    "plan.task", "plan.options", "plan.success", "plan.proprio", "*.policy",
    "prompts", "backbone.model", "sam.model", "masks.dino", "verbs.model",
    "skip_bad", "video.decoder", "hardware.*", "processes",
)  # fmt: skip


def preset_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.yaml"))


def _leaves(block: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(block, Mapping) and block and not (path and _is_kept(path)):
        for key, value in block.items():
            yield from _leaves(value, (*path, str(key)))
    else:
        yield path, block


def _is_kept(path: tuple[str, ...]) -> bool:
    return any(Path(*path).match(pattern.replace(".", "/")) for pattern in KEPT)


def _merge(block: Any, overlay: Mapping[str, Any], name: str = "") -> None:
    """In place, which keeps the comments. A null in the place of an arm or encoder removes it."""
    for key, value in overlay.items():
        if value is None and name in ("arms", "encoders"):
            del block[key]
        elif isinstance(value, Mapping) and (
            FROM in value or (name == "pretrain" and "system" in value)
        ):
            block[key] = value  # another system has other keys, and a checkpoint other values
        elif isinstance(value, Mapping) and isinstance(block.get(key), Mapping):
            _merge(block[key], value, key)
        elif isinstance(value, list) and isinstance(block.get(key), list):
            block[key][:] = value
        else:
            block[key] = value


def _carry_over(params: Any, earlier: Mapping[str, Any]) -> None:
    for (*parents, key), value in (
        (key, v) for key, v in _leaves(earlier) if key and _is_kept(key)
    ):
        block = params
        for parent in parents:
            block = inner if isinstance(inner := block.get(parent), Mapping) else {}
        if (key in block or key in ("proprio", "policy")) and block.get(key, ...) != value:
            block[key] = value
    for key, source in sources_in(params).items():
        recipe, *parents, last = key.split(".", 2)
        if recipe in WORLDS and Path(source) == WORLDS[recipe].joinpath(*[last] * len(parents)):
            (params[recipe][parents[0]] if parents else params[recipe])[last] = BUILT_IN
    for place in groups():
        recipe, kind = place.split(".")
        params[recipe][kind].update(own_parts(earlier, recipe, kind))
    for name, arm in ((earlier.get("cdlam") or {}).get("arms") or {}).items():
        with suppress(KeyError, TypeError):  # most arms name no LAM
            if ":" in (system := arm["lam"]["system"]) or system in ("checkpoint", "table"):
                params["cdlam"]["arms"][name] = arm


def _keep_only(params: Any, recipes: Sequence[str]) -> None:
    if lacking := [recipe for recipe in params["studies"].values() if recipe not in recipes]:
        raise WorldloomError(
            f"the preset {params['preset']} is for the recipe {lacking[0]}, and this project has "
            f"only {' and '.join(recipes)}"
        )
    for recipe in set(RECIPES) - set(recipes):
        del params[recipe]
    if not {"reason", "plan"} & set(recipes):
        del params["mask"]


def preset_text(
    name: str, earlier: Mapping[str, Any] | None = None, recipes: Sequence[str] = RECIPES
) -> str:
    """The preset's params. Of `earlier` ones, keep what is KEPT and the user's systems."""
    if name not in preset_names():
        raise WorldloomError(f"no preset named {name}. Choose from {', '.join(preset_names())}.")
    yaml = YAML()
    yaml.width = 200
    yaml.representer.add_representer(
        type(None), lambda writer, _: writer.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    params = yaml.load(FOLDER / f"{DEFAULTS}.yaml")
    if name != DEFAULTS:
        for layer in (*read_yaml(FOLDER / f"{name}.yaml").get("extends", ()), name):
            overlay = read_yaml(FOLDER / f"{layer}.yaml") | {"preset": name}
            overlay.pop("extends", None)
            for key in overlay.pop("empties", ()):
                value_at(params, key).clear()
            _merge(params, overlay)
    _carry_over(params, earlier or {})
    _keep_only(params, recipes)
    yaml.dump(params, text := StringIO())
    return text.getvalue()


def write_preset(path: Path, name: str, recipes: Sequence[str] = RECIPES) -> None:
    path.write_text(preset_text(name, recipes=recipes), "utf-8")


def is_committed(path: Path) -> bool:
    """Whether Git's last commit holds this file as it is."""
    with suppress(FileNotFoundError):
        saved = subprocess.run(
            ["git", "show", f"HEAD:./{path.name}"], cwd=path.parent, capture_output=True
        )
        return saved.stdout.splitlines() == path.read_bytes().splitlines()
    return False


def _save_edits(path: Path, earlier: Mapping[str, Any], recipes: Sequence[str]) -> Path | None:
    """Copy a file that neither Git nor a preset could give back."""
    label = earlier.get("preset")
    with suppress(WorldloomError):  # its label may name no preset
        if preset_text(str(label), earlier, recipes).encode() == path.read_bytes():
            return None
    if is_committed(path):
        return None
    copies = (path.with_suffix(f".saved-{number}.yaml") for number in count(1))
    return Path(shutil.copyfile(path, next(copy for copy in copies if not copy.exists())))


def apply_preset(path: Path, name: str) -> list[str]:
    """Rewrite a project's params, and return a line for each value that changed."""
    if not isinstance(earlier := read_yaml(path) or {}, Mapping):
        raise WorldloomError(f"{path}: does not hold keys with their values")
    recipes = recipes_in(path.parent / GRAPH_FILE)
    text = preset_text(name, earlier, recipes)
    if text.encode() == path.read_bytes():
        return []
    saved = _save_edits(path, earlier, recipes)
    path.write_text(text, "utf-8")
    before, after = dict(_leaves(earlier)), dict(_leaves(read_yaml(path)))
    blocks = {key[:depth] for key in after | before for depth in range(len(key))}
    return [
        f"{'.'.join(key)}: {before.get(key, '(unset)')} -> {after.get(key, '(unset)')}"
        for key in after | before
        if key not in blocks and before.get(key, ...) != after.get(key, ...)
    ] + [f"Your edits were not committed, so the earlier file is kept as {saved}."] * bool(saved)
