"""Presets: overlays on the default params, which are the `small` preset."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import read_yaml
from worldloom.pipeline.systems import own_parts, places

FOLDER = Path(__file__).parent
DEFAULTS = "small"
# What describes the user's data and machine, rather than the size of the experiment.
KEPT = (
    "source", "sources", "read", "published_slots", "actions.source", "actions.kind",
    "plan.task", "plan.options", "plan.success", "plan.proprio", "world.policy",
    "prompts", "backbone.model", "sam.model", "verbs.model",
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
            block = block.get(parent, {})
        if (key in block or key in ("proprio", "policy")) and block.get(key, ...) != value:
            block[key] = value
    for place in places():
        recipe, kind = place.split(".")
        params[recipe][kind].update(own_parts(earlier, recipe, kind))


def write_preset(path: Path, name: str, earlier: Mapping[str, Any] | None = None) -> None:
    """Write the preset's params. Of `earlier` ones, keep what is KEPT and the user's systems."""
    if name not in preset_names():
        raise WorldloomError(f"no preset named {name}. Choose from {', '.join(preset_names())}.")
    yaml = YAML()
    yaml.width = 200
    yaml.representer.add_representer(
        type(None), lambda writer, _: writer.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    params = yaml.load(FOLDER / f"{DEFAULTS}.yaml")
    if name != DEFAULTS:
        _merge(params, read_yaml(FOLDER / f"{name}.yaml") | {"preset": name})
    _carry_over(params, earlier or {})
    yaml.dump(params, path)


def apply_preset(path: Path, name: str) -> list[str]:
    """Rewrite a project's params, and return a line for each value that changed."""
    before = dict(_leaves(read_yaml(path)))
    write_preset(path, name, read_yaml(path))
    after = dict(_leaves(read_yaml(path)))
    blocks = {key[:depth] for key in after | before for depth in range(len(key))}
    return [
        f"{'.'.join(key)}: {before.get(key, '(unset)')} -> {after.get(key, '(unset)')}"
        for key in after | before
        if key not in blocks and before.get(key, ...) != after.get(key, ...)
    ]
