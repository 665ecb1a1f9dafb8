"""The main verb of an English caption, with its particle."""

import re

from lemminflect import getAllLemmas, getAllLemmasOOV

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
