"""From captions to CD-LAM's twelve primitives."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from worldloom.nn.pretrained import load_pretrained
from worldloom.pipeline.params import Section
from worldloom.verbs.main_verb import main_verb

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
