"""LeRobot's tables, and where each episode's rows are in them."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from worldloom.data.sources.folders import find_files, require_file
from worldloom.data.sources.notes import note_each
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.progress import progress

Row = dict[str, Any]
# The error of each file that cannot be read.
Broken = dict[Path, str]
PARQUET_ERRORS = (pa.ArrowException, OSError, ValueError)

CHUNK_SIZE = 1000  # episodes to a folder in v2, unless info.json says


def open_table(path: Path) -> pq.ParquetFile:
    require_file(path)
    try:
        return pq.ParquetFile(path.open("rb"))  # Arrow cannot open a name that is not UTF-8
    except PARQUET_ERRORS as error:
        raise WorldloomError(f"{path}: is truncated or not Parquet ({error})") from None


@lru_cache(12)  # many episodes share a file
def _cached_column(path: Path, key: str, state: tuple[int, int]) -> pa.ChunkedArray | None:
    file = open_table(path)
    try:
        # By name, since `read` takes "action" for the parent of "action.gripper".
        return file.read([key]).column(key) if key in file.schema_arrow.names else None
    except PARQUET_ERRORS as error:
        raise WorldloomError(f"{path}: damaged: {error}") from None


def cells(path: Path, key: str, rows: np.ndarray | None = None) -> list[Any] | None:
    """A column's values, if the table has it."""
    column = _cached_column(path, key, (path.stat().st_mtime_ns, path.stat().st_size))
    if column is None:
        return None
    if rows is not None:  # `take` joins all of a column's chunks first
        column = column.slice(rows[0], rows[-1] + 1 - rows[0]).take(rows - rows[0])
    return column.to_pylist()


def numbers(path: Path, key: str, rows: np.ndarray | None = None) -> np.ndarray | None:
    """A column of one number a row, as float64. A missing value is NaN."""
    found = cells(path, key, rows)
    try:
        return None if found is None else np.array(found, float).reshape(len(found))
    except (TypeError, ValueError):
        raise WorldloomError(f"{path}: {key} is not one number a row") from None


def _json_lines(path: Path, broken: Broken) -> list[Row]:
    rows = []
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        try:
            rows += [{**json.loads(line)}] if line.strip() else []
        except (ValueError, TypeError, RecursionError) as error:
            broken[path] = f"{path}: line {number} is not a valid JSON object: {error}"
    return rows


def whole_number(value: Any) -> Any:
    """A count that was stored as a float, as JavaScript and pandas do, with NaN for none."""
    if not isinstance(value, float):
        return value
    return int(value) if value.is_integer() else None if math.isnan(value) else value


def meta_rows(root: Path, name: str, broken: Broken) -> list[Row]:
    """The rows of meta/<name>.parquet and meta/<name>/**.parquet, or else of meta/<name>.jsonl.

    A set that was converted to v3 may still have its v2 files.
    """
    tables = [*root.glob(f"meta/{name}.parquet"), *find_files(root / "meta" / name, (".parquet",))]
    lines = root / f"meta/{name}.jsonl"
    rows = _json_lines(lines, broken) if lines.is_file() and not tables else []
    for path in tables:
        try:
            file = open_table(path)
            keys = [key for key in file.schema_arrow.names if not key.startswith("stats/")]
            rows += file.read(keys).to_pylist()
        except WorldloomError as error:
            broken[path] = str(error)
        except PARQUET_ERRORS as error:
            broken[path] = f"{path}: damaged: {error}"
    return [
        row | {key: whole_number(row[key]) for key in row if key.endswith(("index", "length"))}
        for row in rows
    ]


def file_numbers(path: Path) -> tuple[int, ...]:
    """An episode's number from v2's names, or a chunk's and a file's from v3's."""
    own = re.findall(r"\d+", path.stem)[:1]
    if path.stem.lower().startswith("episode"):
        return tuple(map(int, own))
    return tuple(map(int, re.findall(r"\d+", path.parent.name)[-1:] + own))


def episode_name(number: int) -> str:
    return f"episode_{number:06d}"


class Place(NamedTuple):
    path: Path
    rows: np.ndarray


@dataclass
class Episodes:
    """By episode number: its rows, its row of the metadata, and why it cannot be trusted."""

    chunk_size: int
    places: dict[int, Place] = field(default_factory=dict)
    listed: dict[int, Row] = field(default_factory=dict)
    doubts: dict[int, str] = field(default_factory=dict)
    broken: Broken = field(default_factory=dict)
    listing: list[Row] = field(default_factory=list)  # with any repeats

    def named(self, paths: Sequence[Path], number: int, prefix: str) -> list[Path]:
        """Of files that each claim an episode, those that the metadata names."""
        about = self.listed.get(number, {})
        if (chunk := about.get(f"{prefix}/chunk_index")) is not None:
            stem = f"file-{about.get(f'{prefix}/file_index') or 0:03}"
        else:
            chunk, stem = number // self.chunk_size, episode_name(number)
        return [p for p in paths if p.stem == stem and f"chunk-{chunk:03}" in p.parts[-3:]]


def out_of_order(positions: Mapping[int, Any]) -> list[int]:
    """The episodes that do not lie where their numbers put them. LeRobot only ever appends."""
    by_position = sorted(positions, key=positions.__getitem__)
    return [n for n, m in zip(sorted(positions), by_position, strict=True) if n != m]


def _claims(path: Path) -> Iterator[tuple[int, Place]]:
    rows = np.arange(open_table(path).metadata.num_rows)
    if not len(rows):
        raise WorldloomError(f"{path}: has no rows")
    owners = numbers(path, "episode_index")
    if len(named := file_numbers(path)) == 1:
        if owners is not None and (others := owners[owners != named[0]]).size:
            raise WorldloomError(
                f"{path}: holds rows whose episode_index is {others[0]:g}, so it is not clear "
                "which video they belong to"
            )
        yield named[0], Place(path, rows)
    elif owners is None or not np.isfinite(owners).all():
        raise WorldloomError(f"{path}: has rows without an episode_index")
    else:
        order = np.argsort(owners, kind="stable")
        found, starts = np.unique(owners[order], return_index=True)
        for number, own in zip(found, np.split(order, starts[1:]), strict=True):
            yield int(number), Place(path, own)


def _require_in_order(place: Place, number: int) -> None:
    """A counter must rise in even steps. A clock may drift, and a coarse one may stand still."""
    for key in ("frame_index", "index", "timestamp"):
        values = numbers(place.path, key, place.rows)
        steps = np.diff([] if values is None else values)
        if values is None or not (np.abs(steps) > 0).any():
            continue
        usual = np.median(steps)
        if key == "timestamp":
            odd = (steps < 0) | ((steps == 0) & (usual > 0))
        else:
            odd = (steps != usual) | (steps <= 0)
        if odd.any():
            at = odd.argmax()
            raise WorldloomError(
                f"{place.path}: in episode {number}, {key} goes from {values[at]:g} to "
                f"{values[at + 1]:g}, so rows are missing, repeated or out of order"
            )
        return


def _list(root: Path, episodes: Episodes, claims: Mapping[int, list[Place]]) -> None:
    """Of an episode's differing entries, the one that has as many rows as its table is taken."""
    entries: dict[int, list[Row]] = defaultdict(list)
    for row in meta_rows(root, "episodes", episodes.broken):
        if isinstance(number := row.get("episode_index"), int) and row not in entries[number]:
            entries[number].append(row)
            episodes.listing.append(row)
    repeated = []
    for number, rows in entries.items():
        lengths = [len(place.rows) for place in claims.get(number, ())]
        fitting = rows if len(rows) == 1 else [r for r in rows if r.get("length") in lengths]
        episodes.listed[number] = (fitting or rows)[0]
        if len(fitting) != 1:
            episodes.doubts[number] = (
                f"{root / 'meta'}: lists episode {number} {len(rows)} times, with different details"
            )
        elif len(rows) > 1:
            repeated.append(episode_name(number))
    note_each(root, "lists {} episode(s) twice, and the entry that fits the rows is used", repeated)


def find_episodes(root: Path, info: Row) -> Episodes:
    size = whole_number(info.get("chunks_size"))
    episodes = Episodes(size if isinstance(size, int) and size > 0 else CHUNK_SIZE)
    claims: dict[int, list[Place]] = defaultdict(list)
    disorder = {}
    for path in progress(
        find_files(root / "data", (".parquet",)), "reading tables", "file", delay=2
    ):
        try:
            for number, place in _claims(path):
                claims[number].append(place)
                try:
                    _require_in_order(place, number)
                except WorldloomError as error:
                    disorder[path, number] = str(error)
        except WorldloomError as error:
            episodes.broken[path] = str(error)
    _list(root, episodes, claims)
    unused = []
    for number, places in sorted(claims.items()):
        paths = [place.path for place in places]
        named = episodes.named(paths, number, "data") if len(paths) > 1 else paths
        episodes.places[number] = place = places[paths.index((named or paths)[0])]
        if len(named) != 1:
            episodes.doubts[number] = f"{paths[0]} and {paths[1]}: both hold episode {number}"
        elif (place.path, number) in disorder:
            episodes.doubts[number] = disorder[place.path, number]
        unused += [f"{number} in {p.relative_to(root)}" for p in paths if named and p not in named]
    note_each(root, "passed over {} more table(s) of episodes that it has elsewhere", unused)
    positions = {n: (file_numbers(p.path), p.rows[0]) for n, p in episodes.places.items()}
    for number in out_of_order(positions):
        episodes.doubts.setdefault(
            number,
            f"{episodes.places[number].path}: episode {number} is out of order among the others, "
            "so it may have been given another's number",
        )
    return episodes
