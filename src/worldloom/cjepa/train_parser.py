"""Fitting the parser to the training questions' programs."""

from collections.abc import Mapping
from itertools import count

import numpy as np
import pandas as pd
import torch

from worldloom.cjepa.parser import IGNORED, ProgramParser
from worldloom.cjepa.parser_config import ParserConfig, SavedParserConfig
from worldloom.pipeline.errors import WorldloomError
from worldloom.programs.sketches import Pattern, pattern_of, sketches_of
from worldloom.training.loop import Run
from worldloom.training.sampling import Rows

# The patterns of a question and of one of its choices, to their sketches.
Examples = dict[tuple[Pattern, Pattern], tuple[str, str]]


def _examples(table: pd.DataFrame) -> Examples:
    """One for each wording, so that a rare wording is learned as well as a common one."""
    columns = ["question", "program", "choice", "choice_program"]
    rows = table.loc[table.program != "", columns].drop_duplicates().astype(str)
    rows.loc[rows.choice_program == "", "choice"] = ""
    asked = rows[["question", "program"]].drop_duplicates()
    sketches = sketches_of(asked.itertuples(index=False))
    choices: dict[Pattern, dict[tuple[str, str], None]] = {}
    patterns = {text: pattern_of(text)[0] for text in asked.question}
    for question, _, choice, choice_program in rows.itertuples(index=False):
        choices.setdefault(patterns[question], {})[choice, choice_program] = None
    return {
        (question, choice): (sketches[question], sketch)
        for question, offered in choices.items()
        for choice, sketch in sketches_of(offered).items()
    }


def _rows(model: ProgramParser, examples: Examples) -> Rows:
    config = model.config
    indices: list[Mapping[str, int]] = [
        dict(zip(sketches, count()))
        for sketches in (config.question_sketches, config.choice_sketches)
    ]
    targets = [
        [index.get(sketch, IGNORED) for index, sketch in zip(indices, pair, strict=True)]
        for pair in examples.values()
    ]
    questions, choices = zip(*examples, strict=True)
    return Rows(
        [*(model.encode(texts).numpy() for texts in (questions, choices)), np.array(targets)]
    )


def train_parser(questions: pd.DataFrame, config: ParserConfig, run: Run) -> ProgramParser:
    """Fit on the question table's `train` rows that have a program; validate on `validation`."""
    training = _examples(questions[questions.split == "train"])
    if not training:
        raise WorldloomError("no training question has a program for the parser to learn from")
    validation = _examples(questions[questions.split == "validation"]) or training
    patterns = [pattern for pair in training for pattern in pair]
    saved = SavedParserConfig(
        **config.model_dump(include=set(ParserConfig.model_fields)),
        words=sorted({word for pattern in patterns for word in pattern}),
        max_words=max(map(len, patterns)),
        question_sketches=sorted({sketch for sketch, _ in training.values()}),
        choice_sketches=sorted({sketch for _, sketch in training.values()}),
    )
    torch.manual_seed(run.seed)
    model = ProgramParser(saved)
    run.train(model, [_rows(model, examples) for examples in (training, validation)], config.train)
    return model
