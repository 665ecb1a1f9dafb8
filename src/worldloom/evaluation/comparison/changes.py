"""Everything that differs between two runs: params, files and each recipe's results."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from worldloom.evaluation.comparison.differences import Differences, differences
from worldloom.evaluation.comparison.runs import RESULTS, Run
from worldloom.pipeline.errors import WorldloomError


@dataclass(frozen=True)
class Comparison:
    """`params` has the values in A and in B by key, without the side that lacks the key."""

    a: str
    b: str
    params: dict[str, dict[str, Any]]
    files: list[str]
    recipes: dict[str, Differences]
    notes: list[str]


def _changed_params(old: Mapping, new: Mapping, prefix: str = "") -> dict[str, dict[str, Any]]:
    changed: dict[str, dict[str, Any]] = {}
    for key in {**old, **new}:
        values = {side: block[key] for side, block in (("a", old), ("b", new)) if key in block}
        if all(isinstance(block.get(key), Mapping) for block in (old, new)):
            changed |= _changed_params(old[key], new[key], f"{prefix}{key}.")
        elif len(values) == 1 or old[key] != new[key]:
            changed[f"{prefix}{key}"] = values
    return changed


def _changed_files(first: Run, second: Run, recipes: list[str]) -> list[str]:
    changed = {"dvc.yaml"} if first.graph != second.graph else set()
    for recipe in recipes:
        old, new = (run.builds[recipe].sources.items() for run in (first, second))
        changed |= {path for path, _ in old ^ new}
        before, after = (run.builds[recipe].code for run in (first, second))
        changed |= {file for file in before.keys() & after.keys() if before[file] != after[file]}
    return sorted(changed)


def _never_built(run: Run, other: Run, recipe: str) -> WorldloomError:
    own = {
        key: values["a"]
        for key, values in _changed_params(run.params, other.params).items()
        if "a" in values
    }
    settings = ", ".join(f"{key}: {value}" for key, value in list(own.items())[:3])
    hint = f" ({settings}{', ...' * (len(own) > 3)})" if own else ""
    return WorldloomError(
        f"`{recipe}` was never built for {run.name}: DVC has no run of "
        f"{run.unbuilt.get(recipe, 'it')} with that code, data and params. Put those params"
        f"{hint} in params.yaml, run `dvc repro {recipe}_report`, and compare again."
    )


def compare_runs(first: Run, second: Run) -> Comparison:
    def results(run: Run, recipe: str) -> str:
        return run.builds[recipe].outs[RESULTS.format(recipe)]

    both = [recipe for recipe in first.builds if recipe in second.builds]
    changed = [recipe for recipe in both if results(first, recipe) != results(second, recipe)]
    lacking = [
        (run, other, recipe)
        for run, other in ((first, second), (second, first))
        for recipe in other.builds
        if recipe not in both
    ]
    # With a recipe missing, "nothing changed" could be false.
    if lacking and not changed:
        raise _never_built(*lacking[0])
    if not both:
        raise WorldloomError(
            f"neither {first.name} nor {second.name} has a recipe's results. Run `dvc repro`."
        )
    return Comparison(
        first.name,
        second.name,
        _changed_params(first.params, second.params),
        _changed_files(first, second, both),
        {recipe: differences(recipe, first, second) for recipe in changed},
        [f"`{recipe}` was not built for {run.name}." for run, _, recipe in lacking],
    )
