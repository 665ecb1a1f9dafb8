"""How many of a recipe's stages are left, which `dvc repro` does not say.

DVC tells a stage neither its targets nor what it has skipped. But a stage runs only after all that
it depends on, so those are behind it too.
"""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any, NamedTuple

from worldloom.pipeline import resume
from worldloom.pipeline.fingerprints import filled, recalled, remember, value_or_none

PASSED = resume.ROOT / "passed.json"  # the stage `code` deletes it


class _Stage(NamedTuple):
    """Each path ends in a slash, so that a folder's is the start of its files'."""

    deps: list[str]
    outs: list[str]


def _expanded(
    name: str, entry: Mapping[str, Any], params: Mapping[str, Any]
) -> Iterator[tuple[str, _Stage]]:
    stage = entry.get("do", entry)
    axes = {f"item.{axis}": over for axis, over in entry.get("matrix", {}).items()}
    if "foreach" in entry:
        axes = {"key": entry["foreach"]}
    blocks = (value_or_none(params, str(over).strip("${}")) for over in axes.values())
    for values in product(
        *(block if isinstance(block, Mapping | list) else () for block in blocks)
    ):
        given = dict(zip(axes, map(str, values), strict=True))
        words = {"item": given.get("key", "")} | given
        paths = (
            [filled(f"{path}/", words, params) for path in stage.get(key, ())]
            for key in ("deps", "outs")
        )
        yield name + f"@{'-'.join(given.values())}" * bool(given), _Stage(*paths)


def countdown(running: str, graph: Mapping[str, Any], params: Mapping[str, Any]) -> str:
    """A line for the stage that starts now, or nothing if it belongs to no recipe."""
    recipe = running.partition("_")[0]
    stages = {
        name: stage
        for template, entry in graph["stages"].items()
        if template.startswith(f"{recipe}_")
        for name, stage in _expanded(template, entry, params)
    }
    if running not in stages:
        return ""
    passed, found = set(recalled(PASSED)), {running}
    while found:
        passed |= found
        deps = tuple(dep for name in found for dep in stages[name].deps)
        found = {
            name
            for name in stages.keys() - passed
            for out in stages[name].outs
            if out.startswith(deps) or any(dep.startswith(out) for dep in deps)
        }
    remember(PASSED, dict.fromkeys(passed))
    left = len(stages.keys() - passed)
    if not left:
        return f"{recipe}: this is the last of its {len(stages)} stages"
    return f"{recipe}: at most {left} of its {len(stages)} stages will be left after this one"
