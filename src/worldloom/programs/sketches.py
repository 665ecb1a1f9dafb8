"""Taking the descriptions of objects out of a question and its program, and putting them back.

"How many red cubes enter?" has the pattern `how many <objects> enter`, one mention, (red, cube),
and the sketch `events objects #0 filter_in count`. Few sketches cover all of CLEVRER's questions.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import product

from worldloom.programs.scene import ATTRIBUTES, OTHER_SPELLINGS, SHAPES

Pattern = tuple[str, ...]
Mention = tuple[str, ...]  # attribute values; none for a bare "object"

_FILTERS = {value: f"filter_{name}" for name, values in ATTRIBUTES.items() for value in values}
_NOUNS = (*SHAPES, "object")
_ADJECTIVE = "|".join(value for value in _FILTERS if value not in SHAPES)
_MENTION_OR_WORD = re.compile(rf"((?:(?:{_ADJECTIVE}) )*(?:{'|'.join(_NOUNS)}))(s?)\b|(\w+)")
_FILTER = "|".join(f"{value} {operator}" for value, operator in _FILTERS.items())
# The filters of one description, or the place after `objects` where there could be some.
_DESCRIPTION = re.compile(rf"((?: (?:{_FILTER}))+|(?<=\bobjects)(?!\S))")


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
