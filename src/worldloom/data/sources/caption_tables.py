"""`captions.csv`: which video each row is about, and for which seconds."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path

import pandas as pd

from worldloom.data.sources.notes import note, note_each
from worldloom.data.sources.recordings import Segment
from worldloom.data.sources.tables import column, column_key, read_table, seconds
from worldloom.pipeline.errors import WorldloomError

Parts = tuple[str, ...]
# Columns of times, as `column_key` spells them. Of several for one end, the first unit here wins.
ENDS = {
    "start": "start|begin|from|onset",
    "stop": "stop|end|finish|to|offset",
    "length": "duration",
}
UNITS = {"seconds": "|s|secs?|seconds?", "ms": "ms|msec|millis(?:econds?)?", "frames": "frames?"}
PER_SECOND = {"seconds": 1, "ms": 1000}
_TIME = "(?:t|ts|time|timestamp|timecode)?"


def _parts(path: str) -> Parts:
    spelled = unicodedata.normalize("NFC", path).replace("\\", "/")
    return tuple(part for part in spelled.split("/") if part not in ("", "."))


def _folded(parts: Parts) -> Parts:
    return tuple(part.casefold() for part in parts)


class _Videos:
    """The videos under a table's folder, by what the table may call them."""

    def __init__(self, videos: Mapping[str, Path], folder: Path) -> None:
        self._exact: dict[Parts, set[str]] = defaultdict(set)
        self._inner: dict[Parts, set[str]] = defaultdict(set)
        self._tails: dict[Parts, set[str]] = defaultdict(set)
        above = _folded(_parts(folder.resolve().as_posix()))
        for name, path in videos.items():
            if path.is_relative_to(folder):
                inner = (
                    path.relative_to(folder)
                    if path != folder
                    else Path("..", folder.resolve().name)
                )
                self._exact[_parts(inner.as_posix())].add(name)
                for spelling in (inner, inner.with_suffix("")):
                    parts = _folded(_parts(spelling.as_posix()))
                    self._inner[parts].add(name)
                    for start in range(len(above + parts)):
                        self._tails[(above + parts)[start:]].add(name)

    def here(self, written: str) -> set[str]:
        """Those whose path is the written one, ends with it, or has a folder and ends it."""
        parts = _folded(_parts(written))
        ways = [self._exact.get(_parts(written)), self._inner.get(parts), self._tails.get(parts)]
        ways += [self._inner.get(parts[start:]) for start in range(1, len(parts) - 1)]
        return next(filter(None, ways), set())

    def moved(self, written: str) -> set[str]:
        """Those of its name beside the table or, for an absolute path, in any folder."""
        name = _folded(_parts(written))[-1:]
        is_absolute = re.match(r"[/\\~]|[A-Za-z]:", written)
        return (self._tails if is_absolute else self._inner).get(name, set())


def _match(path: Path, table: pd.DataFrame, videos: Mapping[str, Path]) -> dict[str, str]:
    """The episode that each cell of `video` means.

    Where some rows' folders are here, another folder is another video's. Where none are, the
    videos have been moved, and go by their names.
    """
    index = _Videos(videos, path.parent)
    lines = {written: line for line, written in column(table, "video")[::-1].items()}
    found = {written: index.here(written) for written in lines}
    if not any(names and len(_parts(written)) > 1 for written, names in found.items()):
        moved = {w: index.moved(w) for w, names in found.items() if not names and index.moved(w)}
        note_each(
            path, "matched {} video(s) by name alone, as their folders are not here", [*moved]
        )
        found |= moved
    folders: dict[str, str] = {}
    for written, names in found.items():
        where = f"{path}: line {lines[written]}"
        if len(names) > 1:
            raise WorldloomError(f"{where}: {written} could be {' or '.join(sorted(names)[:3])}")
        for name in names if len(_parts(written)) > 1 else ():
            short, long = sorted(
                (_folded(_parts(w))[-2::-1] for w in (written, folders.setdefault(name, written))),
                key=len,
            )
            if long[: len(short)] != short:
                raise WorldloomError(f"{where}: {name} could be {written} or {folders[name]}")
    return {written: min(names) for written, names in found.items() if names}


def _time_columns(table: pd.DataFrame) -> dict[str, list[tuple[str, str]]]:
    """For each end, the columns that give it in its first unit, and that unit."""
    found: dict[str, list[tuple[str, str]]] = {}
    # `from` and `to` may as well hold places.
    candidates = [
        name
        for name in table.columns
        if column_key(name) not in ("from", "to") or column(table, name).str.match(r"\d").any()
    ]
    for end, words in ENDS.items():
        for unit, spellings in UNITS.items():
            pattern = f"{_TIME}(?:{words}){_TIME}(?:in)?(?:{spellings})|(?:{spellings})(?:{words})"
            if names := [name for name in candidates if re.fullmatch(pattern, column_key(name))]:
                found.setdefault(end, [(name, unit) for name in names])
    if "stop" in found or "start" not in found:
        found.pop("length", None)
    return found


def read_captions(
    path: Path, videos: Mapping[str, Path], seconds_at: Callable[[str, float], float]
) -> dict[str, list[Segment]]:
    """By episode name. `seconds_at` gives the time of an episode's frame, from its number."""
    table = read_table(path, ["video", "caption"])
    table = table[column(table, "caption") != ""]
    if table.empty:
        note(f"{path}: holds no captions")
    episodes = _match(path, table, videos)
    times = _time_columns(table)
    used = {
        "video",
        "caption",
        *(column_key(name) for found in times.values() for name, _ in found),
    }
    unused = [name or "(unnamed)" for name in table.columns if column_key(name) not in used]
    note_each(path, "passed over {} column(s)", unused)

    def written(row: Mapping[str, str], end: str, where: str) -> tuple[float, str] | None:
        """The number, and its unit."""
        for name, unit in times.get(end, ()):
            cell = row[column_key(name)]
            if unit != "seconds" and re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):
                raise WorldloomError(
                    f"{where}: the comma in {cell!r} could mark thousands or decimals. Write "
                    f"{name} without it."
                )
            if (value := seconds(cell, where)) is not None:
                return value, unit
        return None

    def time(episode: str, value: float, unit: str) -> float:
        return seconds_at(episode, value) if unit == "frames" else value / PER_SECOND[unit]

    segments = defaultdict(list)
    absent = []
    keys = [column_key(name) for name in table.columns]
    for line, *values in table.itertuples(name=None):
        row = dict(zip(keys, values, strict=True))
        if row["video"] not in episodes:
            absent.append(row["video"])
            continue
        episode = episodes[row["video"]]
        where = f"{path}: line {line}"
        first, last, length = (written(row, end, where) for end in ENDS)
        first = first or (0, length[1] if length else "seconds")
        start = time(episode, *first)
        stop = time(episode, *last) if last else None
        if length and length[1] == first[1]:  # frames need not be equally long
            stop = time(episode, first[0] + length[0], first[1])
        elif length:
            stop = start + time(episode, *length)
        if stop is not None and stop < start:
            raise WorldloomError(f"{where}: stops at {stop:g} s, before its start at {start:g} s")
        segments[episode].append(Segment(row["caption"], start, stop))
    if absent and not segments:
        raise WorldloomError(f"{path}: names none of the videos here. Its first is {absent[0]!r}.")
    if absent:
        note(f"{path}: {len(absent)} caption(s) are for absent videos, such as {absent[0]!r}")
    return segments
