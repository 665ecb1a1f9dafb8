"""The question table: one row for a descriptive question, and one for each choice of the others."""

from pathlib import Path

import pandas as pd

from worldloom.store.folders import read_manifest, staged, write_manifest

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
}


def write_questions(path: Path, table: pd.DataFrame, unusable: str | None) -> None:
    """`unusable` says why no question answering can be done, where that is so."""
    with staged(path) as folder:
        table[list(COLUMNS)].astype(COLUMNS).to_parquet(folder / "questions.parquet", index=False)
        write_manifest(folder, "questions", {"unusable": unusable})


def read_questions(path: Path) -> tuple[pd.DataFrame, str | None]:
    unusable = read_manifest(path, "questions")["unusable"]
    return pd.read_parquet(path / "questions.parquet"), unusable
