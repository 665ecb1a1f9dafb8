"""From an English caption's main verb to one of CD-LAM's twelve primitives."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from lemminflect import getAllLemmas, getAllLemmasOOV
from pydantic import Field

from worldloom.pipeline.params import Section
from worldloom.training.pretrained import load_pretrained

DETERMINERS = {
    "the",
    "a",
    "an",
    "this",
    "that",
    "these",
    "those",
    "his",
    "her",
    "their",
    "its",
    "my",
}
AUXILIARIES = {
    "be",
    "is",
    "are",
    "was",
    "were",
    "am",
    "been",
    "being",
    "has",
    "have",
    "had",
    "will",
    "should",
    "can",
    "could",
    "would",
    "must",
}
# Words that come before the verb that says what is done.
LEAD_INS = {
    "i", "you", "he", "she", "we", "they", "c", "person", "man", "woman", "someone", "user",
    "robot",
    "arm", "hand", "hands", "gripper", "left", "right", "both", "please", "then", "now", "first",
    "next", "finally", "still", "and", "to", "again", "just", "also",
}  # fmt: skip
LIGHT_VERBS = {"continue", "start", "begin", "keep", "finish", "try", "resume", "go"}
CLAUSE_ENDS = {"and", "then", ",", ";", ".", "while", "before", "after", "using"}
PARTICLES = {
    "into": "in", "inside": "in", "onto": "on", "closed": "shut", "atop": "on top",
    **{word: word for word in ("in", "on", "off", "out", "up", "down")},
    **{word: word for word in ("over", "away", "open", "shut")},
}  # fmt: skip
# After "in", these give a place and not a container.
PLACES = {"front", "middle", "centre", "center", "corner", "between"}
SWITCHING = {"turn", "switch", "flip", "flick", "power", "shut", "toggle"}

# Verbs that define each primitive. An entry with a particle wins over the bare verb.
ANCHORS = {
    "pick_place": "take, pick, grab, get, grasp, fetch, lift, put, place, set, lay, leave, return, "
    "position, replace",
    "insert_remove": "insert, remove, extract, fit, plug, unplug, load, put in, place in, drop in, "
    "set in, slide in, push in, stick in, take out, get out, pull out, pick out, lift out, take "
    "off",
    "stack_unstack": "stack, unstack, pile, put on top, place on top, set on top",
    "scoop_dump": "scoop, spoon, ladle, dump, shovel",
    "open": "open, uncap, unzip, pull open, push open, slide open, flip open",
    "close": "close, shut, zip, push shut, pull shut, slide shut, flip shut",
    "turn_on": "activate, ignite, start, light, turn on, switch on, power on, flip on, flick on",
    "turn_off": "deactivate, extinguish, stop, turn off, switch off, power off, shut off, "
    "shut down, flip off, flick off",
    "wash_rinse": "wash, rinse, clean, wipe, scrub, lather, soap, sponge",
    "cut": "cut, slice, chop, dice, trim, halve",
    "stir": "stir, mix, whisk, blend, beat, combine",
    "pour": "pour, tip, drizzle",
}
# Common verbs that are no primitive. A new verb nearest to one of these stays unlabelled.
OTHER_VERBS = (
    "fold, unfold, shake, move, push, pull, slide, turn, switch, flip, rotate, twist, press, hold, "
    "drop, throw, dry, peel, squeeze, spread, sprinkle, fill, empty, add, adjust, check, look, "
    "search, "
    "wait, walk, eat, drink, cook, knead, roll, wrap, unwrap, cover, tie, untie, hang, tear, "
    "break, "
    "crush, grate, scrape, sweep, brush, spray, measure, sort, touch, tap, point, wave, write, "
    "draw, "
    "read, play, use, make, screw, unscrew, lock, unlock, attach, stretch, reach, drain, serve"
)
PRIMITIVE_OF = dict.fromkeys(OTHER_VERBS.split(", "), "") | {
    phrase: primitive for primitive, phrases in ANCHORS.items() for phrase in phrases.split(", ")
}
KNOWN_VERBS = [phrase for phrase in PRIMITIVE_OF if " " not in phrase]

PRIMITIVES = (
    "pick_place", "insert_remove", "stack_unstack", "scoop_dump", "open", "close",
    "turn_on", "turn_off", "wash_rinse", "cut", "stir", "pour",
)  # fmt: skip
UNLABELLED = -1


def _lemma(word: str, is_first: bool) -> str | None:
    known = getAllLemmas(word)
    if "VERB" in known:
        return str(known["VERB"][0])
    if is_first and not known and word.isalpha() and not word.endswith("ly"):
        inflected = word.endswith(("ing", "ed", "s"))
        return str(getAllLemmasOOV(word, "VERB").get("VERB", [word])[0]) if inflected else word
    return None


def _particle(verb: str, clause: list[str]) -> str:
    for index, word in enumerate(clause):
        after = [other for other in clause[index + 1 : index + 3] if other not in DETERMINERS]
        is_adjective = index > 0 and clause[index - 1] in DETERMINERS
        if word not in PARTICLES or is_adjective or (word == "in" and PLACES & set(after[:1])):
            continue
        if word in ("on", "onto") and after == ["top", "of"]:
            return "on top"
        # "Turn the knob on the stove" switches nothing on.
        if verb in SWITCHING and index > 0 and after and after[0] not in ("with", "again", "at"):
            continue
        return PARTICLES[word]
    return ""


def main_verb(caption: str) -> tuple[str, str] | None:
    """The lemma and particle: ("turn", "off") for "Turning the tap off". None without a verb."""
    words = re.findall(r"[^\W\d_]+|[,;.]", caption.casefold())
    in_subject = False
    is_first = True
    index = 0
    light: tuple[str, str] | None = None
    while index < len(words):
        word, index = words[index], index + 1
        if word in DETERMINERS or word in AUXILIARIES or word in (",", "to"):
            in_subject = word in DETERMINERS
            continue
        if word in LEAD_INS or (in_subject and not word.endswith(("s", "ed", "ing"))):
            continue
        verb = _lemma(word, is_first and not in_subject)
        is_first = False
        rest = words[index:]
        if verb is None or (in_subject and rest[:1] and rest[0] in AUXILIARIES):
            continue
        if verb == "use":  # "use the sponge to wipe it"
            light, in_subject = (verb, ""), True
        elif (
            verb in LIGHT_VERBS
            and rest[:1]
            and (rest[0].endswith("ing") or rest[0] in ("to", "and"))
        ):
            light = verb, ""
        else:
            end = next((at for at, other in enumerate(rest) if other in CLAUSE_ENDS), len(rest))
            return verb, _particle(verb, rest[:end])
    return light


class VerbConfig(Section):
    model: str = "sentence-transformers/all-MiniLM-L6-v2"
    min_similarity: float = Field(default=0.7, gt=0, le=1)


@dataclass(frozen=True)
class Label:
    """`primitive` is empty where none fits. `confidence` is 1 for a known verb, else a cosine."""

    verb: str
    primitive: str
    confidence: float


def _meanings(verbs: Sequence[str], model: str) -> np.ndarray:
    """Unit vectors (n, width): the mean of the sentence encoder's tokens."""
    tokenizer = load_pretrained("AutoTokenizer", model)
    encoder = load_pretrained("AutoModel", model).requires_grad_(False)
    sums = []
    for start in range(0, len(verbs), 256):
        # "to" makes the encoder read a word as a verb.
        texts = [f"to {verb} something" for verb in verbs[start : start + 256]]
        tokens = tokenizer(texts, padding=True, truncation=True, max_length=16, return_tensors="pt")
        sums.append((encoder(**tokens).last_hidden_state * tokens.attention_mask[..., None]).sum(1))
    vectors = np.concatenate(sums)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _nearest_known(verbs: set[str], config: VerbConfig) -> dict[str, tuple[str, float]]:
    nearest = {verb: (verb, 1.0) for verb in verbs if verb in PRIMITIVE_OF}
    if new := sorted(verbs - set(nearest)):
        vectors = _meanings([*new, *KNOWN_VERBS], config.model)
        cosines = vectors[: len(new)] @ vectors[len(new) :].T
        for verb, row in zip(new, cosines, strict=True):
            nearest[verb] = KNOWN_VERBS[row.argmax()], float(row.max())
    return nearest


def label_captions(captions: Iterable[str], config: VerbConfig) -> dict[str, Label]:
    """Each distinct caption's label. A new verb is merged with the nearest known one."""
    parsed = {caption: main_verb(caption) for caption in set(captions)}
    nearest = _nearest_known({found[0] for found in parsed.values() if found}, config)

    def label(verb: str, particle: str) -> Label:
        phrase = f"{verb} {particle}".strip()
        known, confidence = (verb, 1.0) if phrase in PRIMITIVE_OF else nearest[verb]
        primitive = PRIMITIVE_OF.get(f"{known} {particle}", PRIMITIVE_OF.get(known, ""))
        if not primitive or confidence < config.min_similarity:
            return Label(phrase, "", 0.0)
        return Label(phrase, primitive, confidence)

    return {text: label(*found) if found else Label("", "", 0.0) for text, found in parsed.items()}
