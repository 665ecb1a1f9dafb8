"""Defining each score's test, and storing its settings with the results.

A test is what a model is given, what it is asked for, and the unit of the answer. Whatever makes
the answer is the model's side: its encoder, planner, reasoner or decoder, and their training.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from worldloom.data.store.sequences import SequenceStore
from worldloom.evaluation.claims import Systems
from worldloom.evaluation.settings import SETTINGS, Settings

PAPER_DATA = "paper_data"  # in `attrs`: whether the data is the paper's, or our stand-in for it
OURS = "ours"  # in `attrs`: by arm, the systems that are not the paper's
RATE = "frames a second"
ROW_KEYS = r"arm|seed|episode|constant_\w+"
DIGITS = 12  # of a hash
BLOCK_ROWS = 64


@dataclass(frozen=True)
class Definitions:
    """`tests` has the settings of each score, by a pattern of its name. `facts` matches the columns
    of the results that are no scores. A setting that is a key of params.yaml is named by it."""

    tests: Mapping[str, tuple[str, ...]]
    facts: str = ROW_KEYS

    @property
    def settings(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for test in self.tests.values() for name in test))

    def _test(self, score: str) -> tuple[str, ...] | None:
        return next((test for own, test in self.tests.items() if re.fullmatch(own, score)), None)

    def scores(self, results: pd.DataFrame) -> list[str]:
        """An accuracy is one score in three columns."""
        names = (re.sub("_(right|total|chance)$", "", column) for column in results.columns)
        facts = re.compile(f"{ROW_KEYS}|{self.facts}")
        return [name for name in dict.fromkeys(names) if not facts.fullmatch(name)]

    def undefined(self, scores: Iterable[str]) -> list[str]:
        return [score for score in scores if self._test(score) is None]

    def of(self, score: str, used: Settings) -> Settings:
        """Of an arm's settings, those that define this score: all, if it has no definition."""
        return {name: used[name] for name in self._test(score) or self.settings if name in used}

    def attrs(
        self,
        results: pd.DataFrame,
        used: Mapping[str, Settings],
        paper_data: bool,
        ours: Systems | None = None,
    ) -> dict[Any, Any]:
        """What the results store beside their scores. `used` has the settings of each arm."""
        scores = self.scores(results)
        tests = {arm: {score: self.of(score, own) for score in scores} for arm, own in used.items()}
        return {SETTINGS: json.dumps(tests), PAPER_DATA: paper_data, OURS: json.dumps(ours or {})}


def value_hash(value: Any) -> str:
    """Of JSON values and arrays."""
    text = json.dumps(value, default=lambda array: array.tolist(), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:DIGITS]


def table_hash(table: pd.DataFrame) -> str:
    return value_hash(pd.util.hash_pandas_object(table, index=False).to_numpy())


def content_hash(store: SequenceStore, episodes: Iterable[str], *sequences: str) -> str:
    """Of these episodes' names and rows, so that the store's other episodes play no part."""
    found = hashlib.sha256()
    for name in sorted(episodes):
        for key in (key for key in sequences if store.has(name, key)):
            rows = store.sequence(name, key)
            found.update(f"{name} {key} {rows.shape}".encode())
            for block in rows.blocks(BLOCK_ROWS):
                found.update(block.tobytes())
    return found.hexdigest()[:DIGITS]


def sequences_in(store: SequenceStore) -> list[str]:
    columns = store.records[0] if store.records else ()
    return sorted(name.removesuffix(".array") for name in columns if name.endswith(".array"))


def rate_of(videos: SequenceStore) -> float:
    """The test videos' mean, which moves if any one's rate does."""
    return round(float(np.mean([r["fps"] for r in videos.records if r["split"] == "test"])), 4)
