"""The settings that define a score's test. Two scores are compared only where these agree.

A results table keeps them in its `attrs`, which pandas stores in the Parquet file's metadata. They
are JSON text there, because pandas copies `attrs` in depth at every operation.
"""

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import pandas as pd

SETTINGS = "settings"  # in `attrs`: by arm, by score, each setting's value
Settings = Mapping[str, Any]

_parsed = lru_cache(4)(json.loads)


def settings_of(results: pd.DataFrame, arm: str, score: str) -> Settings:
    """Empty for a table that has none stored."""
    found: Settings = _parsed(results.attrs.get(SETTINGS, "{}")).get(arm, {}).get(score, {})
    return found


def differing(tests: Mapping[str, Settings]) -> dict[str, dict[str, Any]]:
    """Each setting on which these sides disagree, with its value for each side that has it.

    A side lacks a setting that cannot bear on it, as a task's looks cannot on random actions.
    """
    found: dict[str, dict[str, Any]] = {}
    for side, settings in tests.items():
        for name, value in settings.items():
            found.setdefault(name, {})[side] = value
    return {name: own for name, own in found.items() if len(set(map(shown, own.values()))) > 1}


def shown(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True, default=str)


def with_values(changed: Mapping[str, Mapping[str, Any]], word: str = "for") -> str:
    """For example "plan.budget: 50 for A and B, 25 for C"."""

    def values(by_side: Mapping[str, Any]) -> str:
        sides: dict[str, list[str]] = {}
        for side, value in by_side.items():
            sides.setdefault(shown(value), []).append(side)
        return ", ".join(f"{value} {word} {' and '.join(own)}" for value, own in sides.items())

    return "; ".join(f"{name}: {values(by_side)}" for name, by_side in changed.items())


def unlike_tests(
    results: pd.DataFrame, titles: Mapping[str, str], arms: Sequence[str]
) -> list[str]:
    """A page's sentences on a table whose arms were not all tested alike. `titles` are by score."""
    columns: dict[str, list[str]] = {}
    for score, title in titles.items():
        if changed := differing({arm: settings_of(results, arm, score) for arm in arms}):
            columns.setdefault(with_values(changed), []).append(f'"{title}"')
    return [
        f"Under {' and '.join(own)}, compare only arms that had the same test ({values})."
        for values, own in columns.items()
    ]
