"""From a question's words to its program, learned from the training questions.

A sketch is a program with a numbered gap for each object that the words mention. For example,
"How many red cubes enter?" has the pattern `how many <objects> enter`, one mention, (red, cube),
and the sketch `events objects #0 filter_in count`. Few sketches cover all of CLEVRER's questions.

The model picks one of the training programs' sketches, and the objects that the words mention are
copied into it. So any attributes parse, and every program has the form of a training one.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import product

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldloom.data.programs.scene import ATTRIBUTES, OTHER_SPELLINGS, SHAPES
from worldloom.data.store.checkpoints import SavedModel
from worldloom.extensions.reasoner.config import SavedParserConfig
from worldloom.training.kernels import on_cpu
from worldloom.training.layers import Transformer, mlp
from worldloom.training.whole_batch import uniform

Pattern = tuple[str, ...]
Mention = tuple[str, ...]  # attribute values; none for a bare "object"

_FILTERS = {value: f"filter_{name}" for name, values in ATTRIBUTES.items() for value in values}
_NOUNS = (*SHAPES, "object")
_ADJECTIVE = "|".join(value for value in _FILTERS if value not in SHAPES)
_MENTION_OR_WORD = re.compile(rf"((?:(?:{_ADJECTIVE}) )*(?:{'|'.join(_NOUNS)}))(s?)\b|(\w+)")
_FILTER = "|".join(f"{value} {operator}" for value, operator in _FILTERS.items())
# The filters of one description, or the place after `objects` where there could be some.
_DESCRIPTION = re.compile(rf"((?: (?:{_FILTER}))+|(?<=\bobjects)(?!\S))")

PADDING, SUMMARY, UNKNOWN, FIRST_WORD = range(4)
IGNORED = -100  # cross_entropy's label for a row with no target
PARSE_BATCH = 256


def pattern_of(text: str) -> tuple[Pattern, list[Mention]]:
    """The words with a placeholder for each mention. Letter case and punctuation do not count."""
    words = (OTHER_SPELLINGS.get(word, word) for word in re.findall(r"\w+", text.lower()))
    pattern = []
    mentions = []
    for mention, plural, word in _MENTION_OR_WORD.findall(" ".join(words)):
        pattern.append(word or f"<object{plural}>")
        if mention:
            mentions.append(tuple(value for value in mention.split() if value in _FILTERS))
    return tuple(pattern), mentions


def _possible_sketches(program: str, mentions: Sequence[Mention]) -> list[str]:
    """There are several where two mentions are alike. Filters that match no mention stay."""
    options = []
    for at, part in enumerate(_DESCRIPTION.split(program)):
        values = sorted(part.split()[::2])
        matches = [f" #{n}" for n, mention in enumerate(mentions) if sorted(mention) == values]
        options.append([*matches, part] if at % 2 else [part])
    return ["".join(parts) for parts in product(*options)]


def sketches_of(examples: Iterable[tuple[str, str]]) -> dict[Pattern, str]:
    """For each pattern among (text, program) pairs, the sketch that explains the most pairs."""
    votes: dict[Pattern, Counter[str]] = {}
    for text, program in examples:
        pattern, mentions = pattern_of(text)
        votes.setdefault(pattern, Counter()).update(_possible_sketches(program, mentions))
    # A tie goes to the first, which takes the most from the words.
    return {pattern: counts.most_common(1)[0][0] for pattern, counts in votes.items()}


def mentions_needed(sketch: str) -> int:
    return max((int(number) + 1 for number in re.findall(r"(?<!\S)#(\d+)", sketch)), default=0)


def filled(sketch: str, mentions: Sequence[Mention]) -> list[str]:
    """The program. A mention that the words lack adds no filter."""
    filters = {
        f"#{number}": [token for value in mention for token in (value, _FILTERS[value])]
        for number, mention in enumerate(mentions)
    }
    parts = (filters.get(token, []) if token[0] == "#" else [token] for token in sketch.split())
    return [token for part in parts for token in part]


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
        if self.training:
            dropped = uniform(tokens.shape, tokens.device) < self.config.word_dropout
            tokens = tokens.masked_fill(dropped & (tokens >= FIRST_WORD), UNKNOWN)
        if on_cpu(tokens):
            tokens = tokens[:, : int((tokens != PADDING).sum(1).max())]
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
