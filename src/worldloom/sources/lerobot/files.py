"""LeRobot's Parquet and JSON Lines files, and the numbers in their names."""

import json
import math
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from worldloom.pipeline.errors import WorldloomError
from worldloom.sources.folders import find_files, require_file

Row = dict[str, Any]
# The error of each file that cannot be read.
Broken = dict[Path, str]
PARQUET_ERRORS = (pa.ArrowException, OSError, ValueError)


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
