"""The question table: one row for a descriptive question, and one for each choice of the others."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from worldloom.data.store.folders import staged
from worldloom.data.store.manifests import read_manifest, write_manifest
from worldloom.data.store.migrations import with_programs

FILE, GROUP_ROWS = "questions.parquet", 16384
DESCRIPTIVE_CHOICE = -1  # the choice_id of a row that has no choices

COLUMNS = {
    "episode": "str",
    "split": "str",
    "scene_index": "int64",
    "question_id": "int64",
    "question_type": "str",
    "question": "str",
    "choice_id": "int64",
    "choice": "str",
    "answer": "str",  # empty where the data set withholds it
    "program": "str",  # tokens joined by spaces; empty where the data set has none
    "choice_program": "str",
}
OPTIONAL = ("program", "choice_program")  # a table without them is written with them empty


def _schema(text: pa.DataType, *extra: str) -> pa.Schema:
    kinds = COLUMNS | dict.fromkeys(extra, "str")
    return pa.schema({name: text if kind == "str" else kind for name, kind in kinds.items()})


def compact_table(rows: Iterator[dict[str, Any]], *extra: str) -> pd.DataFrame:
    """COLUMNS and some `extra` ones of text. Text repeats, so it is held as categories."""
    schema = _schema(pa.dictionary(pa.int32(), pa.string()), *extra)
    groups = iter(lambda: list(islice(rows, GROUP_ROWS)), [])
    batches = (pa.RecordBatch.from_pylist(group, schema) for group in groups)
    # Each of Arrow's threads would keep a heap of its own.
    return pd.DataFrame(pa.Table.from_batches(batches, schema).to_pandas(use_threads=False))


def write_questions(path: Path, table: pd.DataFrame, unusable: str | None) -> None:
    """`unusable` says why no question answering can be done, where that is so."""
    schema = _schema(pa.string())
    table = table.assign(**{name: "" for name in OPTIONAL if name not in table})
    with staged(path) as folder:
        with pq.ParquetWriter(folder / FILE, schema) as writer:
            for start in range(0, len(table), GROUP_ROWS):
                group = table.iloc[start : start + GROUP_ROWS]
                writer.write_table(pa.table({name: group[name] for name in COLUMNS}).cast(schema))
        write_manifest(folder, "questions", {"unusable": unusable})


def why_unusable(path: Path) -> str | None:
    """Why the questions allow no question answering, where they do not."""
    unusable: str | None = read_manifest(path, "questions")["unusable"]
    return unusable


def read_questions(
    path: Path, *splits: str, columns: Sequence[str] = tuple(COLUMNS), compact: bool = False
) -> pd.DataFrame:
    """All rows, or those of some splits. `compact` holds text as categories."""
    read_manifest(path, "questions")
    held = pq.read_schema(path / FILE).names
    stored = [name for name in columns if name in held]
    text = [name for name in stored if compact and COLUMNS[name] == "str"]
    # `read_table` reads far ahead, and so holds the other splits too.
    with pq.ParquetFile(path / FILE, read_dictionary=text) as file:
        batches = file.iter_batches(GROUP_ROWS, columns=[*{*stored, "split"}], use_threads=False)
        if splits:
            batches = (
                batch.filter(pc.is_in(batch["split"], pa.array(splits))) for batch in batches
            )
        schema = pa.schema(map(file.schema_arrow.field, stored))
        table = pa.Table.from_batches((batch.select(stored) for batch in batches), schema)
    table = with_programs(table, compact)
    return pd.DataFrame(table.select(list(columns)).to_pandas(use_threads=False))
