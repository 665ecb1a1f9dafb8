"""LeRobot's tasks and subtasks, as timed captions."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from worldloom.data.sources.lerobot.tables import Episodes, Place, Row, cells, meta_rows, numbers
from worldloom.data.sources.notes import note_each
from worldloom.data.sources.recordings import Segment, as_caption, choose, runs_of
from worldloom.pipeline.errors import WorldloomError

PANDAS_INDEX = "__index_level_0__"
LANGUAGE = "language_persistent"
READ_ANYWAY = {"task", "tasks", "subtask", PANDAS_INDEX, LANGUAGE, "task_index", "subtask_index"}


def _text_fields(rows: list[Row]) -> list[str]:
    return list({key: None for row in rows for key, value in row.items() if as_caption(value)})


def _text_columns(schema: pa.Schema) -> list[str]:
    """Columns of text, and those of numbers that stand for a task's text."""
    return [
        column.name
        for column in schema
        if "string" in str(getattr(column.type, "value_type", column.type))[:12]
        or column.name.startswith(("annotation.", "language_", "task_index_"))
    ]


class Captions:
    """A frame's caption is its subtask, or else its task. `key` names a field to read for tasks."""

    def __init__(self, root: Path, episodes: Episodes, schema: pa.Schema, key: str | None) -> None:
        self._root = root
        self._listed = episodes.listed
        self._unknown: set[str] = set()
        tasks = meta_rows(root, "tasks", episodes.broken)
        columns = _text_columns(schema)
        fields = list(dict.fromkeys(_text_fields(tasks) + columns + _text_fields(episodes.listing)))
        self._key = key and choose(root, "caption key", key, fields)
        if not key:
            others = [name for name in fields if name not in READ_ANYWAY]
            note_each(root, "passed over {} field(s) of text that --caption-key can name", others)
        in_tasks = self._key in _text_fields(tasks)
        self._column = "task_index" if in_tasks or not self._key else self._key
        self._sentences = {
            "task": self._by_index(tasks, "task", self._key if in_tasks else None),
            "subtask": self._by_index(meta_rows(root, "subtasks", episodes.broken), "subtask"),
        }
        # An episode's own list gives each task's code, where its sentence is in another field.
        self._by_code = {
            as_caption(row.get("task", row.get(PANDAS_INDEX))): as_caption(row.get(self._key or ""))
            for row in (tasks if in_tasks else ())
        }

    @staticmethod
    def _by_index(rows: list[Row], kind: str, key: str | None = None) -> dict[int, str]:
        """An index with two different texts has none."""
        texts = defaultdict(set)
        for row in rows:
            text = row.get(key) if key else row.get(kind, row.get(PANDAS_INDEX))
            texts[row.get(f"{kind}_index", -1)].add(as_caption(text))
        return {index: found.pop() for index, found in texts.items() if len(found) == 1}

    def _by_row(self, place: Place, column: str, kind: str) -> list[str]:
        def text(cell: Any) -> str:
            index = cell[0] if isinstance(cell, list) and len(cell) == 1 else cell
            if not isinstance(index, int | float) or not index >= 0:
                return as_caption(cell)
            if index not in self._sentences[kind]:
                self._unknown.add(f"{kind} {index:g}")
            return self._sentences[kind].get(int(index), "")

        found = cells(place.path, column, place.rows)
        return list(map(text, found)) if found else [""] * len(place.rows)

    def _subtasks(self, place: Place, fps: float) -> list[str]:
        """Each row repeats the episode's whole list, and an entry holds until the next."""
        by_row = np.array(self._by_row(place, "subtask_index", "subtask"), object)
        [entries] = cells(place.path, LANGUAGE, place.rows[:1]) or [None]
        clock = numbers(place.path, "timestamp", place.rows)
        clock = np.arange(len(by_row)) / fps if clock is None else clock
        try:
            timed = [
                (float(entry["timestamp"] or 0), as_caption(entry["content"]))
                for entry in entries or ()
                if entry["style"] == "subtask"
            ]
        except (KeyError, TypeError, ValueError) as error:
            raise WorldloomError(
                f"{place.path}: {LANGUAGE} is not as LeRobot writes it: {error!r}"
            ) from None
        for start, text in sorted(timed, key=lambda entry: entry[0]):
            shown = clock > start - 0.5 / fps
            by_row[shown] = text
            if not shown.any():
                self._unknown.add(f"{text!r} at {start:g} s, after its episode")
        return by_row.tolist()

    def segments(self, number: int, place: Place, fps: float) -> tuple[Segment, ...]:
        about = self._listed.get(number, {})
        listed = about.get(self._key if self._key and self._key in about else "tasks")
        whole = [as_caption(task) for task in (listed if isinstance(listed, list) else [listed])]
        whole = [text for code in whole if (text := self._by_code.get(code, code))]
        tasks = self._by_row(place, self._column, "task")
        subtasks = [""] * len(tasks) if self._key else self._subtasks(place, fps)
        if not any(tasks) and not any(subtasks):
            return tuple(map(Segment, whole))
        tasks = tasks if any(tasks) else ["; ".join(whole)] * len(tasks)
        return runs_of(
            [subtask or task for subtask, task in zip(subtasks, tasks, strict=True)], fps
        )

    def note_unknown(self) -> None:
        note_each(
            self._root, "has no one text, or no frame, for {} caption(s)", sorted(self._unknown)
        )
