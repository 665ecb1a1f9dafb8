"""A question's words to its program, learned from the training questions.

The model picks one of the training programs' sketches, and the objects that the words mention are
copied into it. So any attributes parse, and every program has the form of a training one.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldloom.cjepa.parser_config import ParserConfig, SavedParserConfig
from worldloom.errors import WorldloomError
from worldloom.programs.sketches import Pattern, filled, mentions_needed, pattern_of, sketches_of
from worldloom.store.checkpoints import SavedModel
from worldloom.training.layers import Transformer, mlp
from worldloom.training.loop import Batch, Run

PADDING, SUMMARY, UNKNOWN, FIRST_WORD = range(4)
IGNORED = -100  # cross_entropy's label for a row with no target
PARSE_BATCH = 256

# The patterns of a question and of one of its choices, to their sketches.
Examples = dict[tuple[Pattern, Pattern], tuple[str, str]]


class ProgramParser(SavedModel):
    model_name = "program_parser"
    config_type = SavedParserConfig

    def __init__(self, config: SavedParserConfig) -> None:
        super().__init__()
        self.config = config
        width = config.transformer.width
        self._word_index = {word: index for index, word in enumerate(config.words, FIRST_WORD)}
        self.embedding = nn.Embedding(FIRST_WORD + len(config.words), width)
        self.positions = nn.Parameter(torch.randn(1 + config.max_words, width) / 2)
        self.transformer = Transformer(config.transformer)
        self.question_head = nn.Linear(width, len(config.question_sketches))
        # The same words of a choice name a seen event or a possible one, as the question decides.
        self.choice_head = mlp(2 * width, width, len(config.choice_sketches))

    def encode(self, patterns: Sequence[Pattern]) -> Tensor:
        """(B, 1 + max_words) int64: a summary token, the words, then padding."""
        tokens = np.full((len(patterns), len(self.positions)), PADDING)
        for row, pattern in zip(tokens, patterns, strict=True):
            words = [SUMMARY, *(self._word_index.get(word, UNKNOWN) for word in pattern)]
            row[: len(words)] = words[: len(row)]
        return torch.from_numpy(tokens).to(self.positions.device)

    def _summary(self, tokens: Tensor) -> Tensor:
        """(B, L) to (B, width)."""
        tokens = tokens[:, : int((tokens != PADDING).sum(1).max())]
        if self.training:
            dropped = torch.rand(tokens.shape, device=tokens.device) < self.config.word_dropout
            tokens = tokens.masked_fill(dropped & (tokens >= FIRST_WORD), UNKNOWN)
        embedded = self.embedding(tokens) + self.positions[: tokens.shape[1]]
        allowed = (tokens != PADDING)[:, None, None]
        summary: Tensor = self.transformer(embedded, allowed, outputs=slice(1))
        return summary[:, 0]

    def forward(self, questions: Tensor, choices: Tensor) -> tuple[Tensor, Tensor]:
        """Tokens (B, L) to logits over the questions' sketches, and over the choices'."""
        question = self._summary(questions)
        both = torch.cat([question, self._summary(choices)], -1)
        return self.question_head(question), self.choice_head(both)

    def loss(
        self, questions: Tensor, choices: Tensor, targets: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """`targets` (B, 2) index the question's sketch and the choice's."""
        logits = self(questions, choices)
        terms = [
            F.cross_entropy(scores, target, ignore_index=IGNORED, reduction="sum") / len(target)
            for scores, target in zip(logits, targets.T, strict=True)
        ]
        picked = torch.stack([scores.argmax(-1) for scores in logits], -1)
        return terms[0] + terms[1], {"exact_match": (picked == targets).all(-1).float().mean()}

    @torch.no_grad()
    def _sketches(self, pairs: Sequence[tuple[Pattern, Pattern]]) -> Iterator[tuple[str, str]]:
        for start in range(0, len(pairs), PARSE_BATCH):
            questions, choices = zip(*pairs[start : start + PARSE_BATCH], strict=True)
            question_logits, choice_logits = self(self.encode(questions), self.encode(choices))
            yield from zip(
                _likeliest(question_logits, questions, self.config.question_sketches),
                _likeliest(choice_logits, choices, self.config.choice_sketches),
                strict=True,
            )

    def parse_rows(
        self, questions: Sequence[str], choices: Sequence[str]
    ) -> list[tuple[list[str], list[str]]]:
        """The program of each question, and of the choice beside it. An empty choice has none."""
        rows = list(zip(questions, choices, strict=True))
        read = {text: pattern_of(text) for text in dict.fromkeys([*questions, *choices])}
        patterns = {row: (read[row[0]][0], read[row[1]][0]) for row in dict.fromkeys(rows)}
        distinct = list(dict.fromkeys(patterns.values()))
        sketches = dict(zip(distinct, list(self._sketches(distinct)), strict=True))
        programs = {
            (question, choice): (
                filled(sketches[pair][0], read[question][1]),
                filled(sketches[pair][1], read[choice][1]) if choice else [],
            )
            for (question, choice), pair in patterns.items()
        }
        return [programs[row] for row in rows]

    def parse(self, texts: Sequence[str]) -> list[list[str]]:
        """The programs of questions. A choice needs its question: see `parse_rows`."""
        return [program for program, _ in self.parse_rows(texts, [""] * len(texts))]


def _likeliest(logits: Tensor, patterns: Sequence[Pattern], sketches: Sequence[str]) -> list[str]:
    """For each row of (B, sketches), the best of those that its words have the mentions for."""
    needed = torch.tensor([mentions_needed(sketch) for sketch in sketches])
    given = torch.tensor([sum(word[0] == "<" for word in pattern) for pattern in patterns])
    scores = logits.cpu().float().softmax(-1) + (needed <= given[:, None])
    return [sketches[index] for index in scores.argmax(-1).tolist()]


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


def _batches(model: ProgramParser, examples: Examples, size: int, seed: int) -> Iterator[Batch]:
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
    parts = model.encode(questions).cpu(), model.encode(choices).cpu(), torch.tensor(targets)
    rng = np.random.default_rng(seed)
    while True:
        rows = torch.from_numpy(np.resize(rng.permutation(len(targets)), size))
        yield tuple(part[rows] for part in parts)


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
    size = config.train.batch_size
    batches = [_batches(model, examples, size, run.seed) for examples in (training, validation)]
    run.train(model, batches, config.train)
    return model
