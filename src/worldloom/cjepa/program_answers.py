"""Answering a table of questions with the program reasoner, or from their words alone."""

from itertools import groupby, islice

import numpy as np
import pandas as pd

from worldloom.cjepa.reasoner import ProgramReasoner
from worldloom.pipeline.progress import progress
from worldloom.programs import executor
from worldloom.store.sequences import SequenceStore

FRAMES_AT_ONCE = 4096


def _programs(reasoner: ProgramReasoner, table: pd.DataFrame) -> list[tuple[list[str], list[str]]]:
    """Each row's own program and its choice's, or the parser's where the data set has none."""
    programs = [
        (program.split(), choice.split())
        for program, choice in zip(table.program, table.choice_program, strict=True)
    ]
    lacking = (table.program == "") | ((table.choice != "") & (table.choice_program == ""))
    parsed = reasoner.parser.parse_rows(list(table.question[lacking]), list(table.choice[lacking]))
    for row, program in zip(np.flatnonzero(lacking), parsed, strict=True):
        programs[row] = program
    return programs


def program_answers(
    reasoner: ProgramReasoner, table: pd.DataFrame, slots: SequenceStore
) -> np.ndarray:
    """The answer to each row."""
    programs = _programs(reasoner, table)
    answers = np.empty(len(table), object)
    rows_of = table.groupby("episode", sort=False).indices
    names = [name for name in slots.names() if name in rows_of]
    videos = zip(names, slots.read_many(names, "slots"), strict=True)
    for length, alike in groupby(
        progress(videos, "answering", "video", len(names)), lambda video: len(video[1])
    ):
        while batch := dict(islice(alike, max(1, FRAMES_AT_ONCE // length))):
            scenes = reasoner.scenes(np.stack(list(batch.values())))
            for name, scene in zip(batch, scenes, strict=True):
                for row in rows_of[name]:
                    answers[row] = executor.answer(scene, *programs[row])
    return answers


def usual_answers(training: pd.DataFrame, table: pd.DataFrame) -> np.ndarray:
    """For each row, the commonest training answer to the same words.

    Failing those, it is the commonest to the same question, and then to any of its type.
    """
    answers = pd.Series(None, table.index, object)
    for key in (["question", "choice"], ["question"], ["question_type"]):
        counts = training.groupby([*key, "answer"]).size().sort_values(kind="stable")
        usual = counts.reset_index().drop_duplicates(key, keep="last")[[*key, "answer"]]
        found = table[key].merge(usual, "left", key).answer.astype(object)
        answers = answers.fillna(found.set_axis(table.index))
    return answers.fillna("").to_numpy()
