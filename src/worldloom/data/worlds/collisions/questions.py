"""Questions about a scene, in CLEVRER's four types, chosen so that their answers balance."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from worldloom.data.programs.executor import MAX_COUNT, IllPosedError, as_answer, run
from worldloom.data.programs.scene import COLORS, MATERIALS, SHAPES, Event, Scene

Question = dict[str, Any]

# Each kind of descriptive question takes an equal turn.
DESCRIPTIVE_SUBTYPES = ("exist", "count", "query_color", "exist", "count", "query_shape",
                        "exist", "query_color", "query_material")  # fmt: skip
MAX_CHOICES = 4


@dataclass(frozen=True)
class Phrase:
    """Words, the program that they stand for, and the template that made them."""

    text: str
    program: list[str]
    template: str = ""


def _the_object(scene: Scene, index: int) -> Phrase:
    color = scene.attributes[index]["color"]
    shape = scene.attributes[index]["shape"]
    program = ["objects", color, "filter_color", shape, "filter_shape", "unique"]
    return Phrase(f"the {color} {shape}", program)


def _the_event(scene: Scene, event: Event, among: str = "events") -> Phrase:
    """A collision as "A collides with B"; an entry as "A enters the scene"."""
    parties = [_the_object(scene, index) for index in sorted(event.objects)]
    filters = [token for party in parties for token in (*party.program, f"filter_{event.kind}")]
    action = {"in": "enters the scene", "out": "exits the scene"}.get(event.kind)
    text = f"{parties[0].text} {action or 'collides with ' + parties[1].text}"
    return Phrase(text, [among, *filters, "unique"], event.kind)


def _groups() -> Iterator[Phrase]:
    yield Phrase("objects", ["objects"], "all")
    for color in COLORS:
        yield Phrase(f"{color} objects", ["objects", color, "filter_color"], "color")
    for material in MATERIALS:
        yield Phrase(f"{material} objects", ["objects", material, "filter_material"], "material")
    for shape in SHAPES:
        yield Phrase(f"{shape}s", ["objects", shape, "filter_shape"], "shape")


def _sets() -> Iterator[tuple[str, str, Phrase]]:
    """Things to count: the words after "how many", those after "are there any", and the program."""
    for group in _groups():
        yield f"{group.text} are there", group.text, group
        for motion in ("moving", "stationary"):
            for moment, verb in (("start", "begins"), ("end", "ends")):
                words = f"{motion} {group.text}", f"when the video {verb}"
                program = [*group.program, moment, "get_frame", f"filter_{motion}"]
                phrase = Phrase("", program, f"{group.template} {motion} {moment}")
                yield " are there ".join(words), " ".join(words), phrase
        for kind, verb in (("in", "enter the scene"), ("out", "exit the scene")):
            phrase = Phrase("", ["events", *group.program, f"filter_{kind}"], group.template + kind)
            yield f"{group.text} {verb}", f"{group.text} that {verb}", phrase
    hits = Phrase("", ["events", "objects", "filter_collision"], "collisions")
    yield "collisions happen", "collisions", hits


def _singled_out(scene: Scene) -> Iterator[Phrase]:
    """Descriptions of one object that do not give away its attributes."""
    for kind, verb in (("in", "enter"), ("out", "exit")):
        crossings = ["events", "objects", f"filter_{kind}"]
        text = f"the object that {verb}s the scene"
        yield Phrase(text, [*crossings, "unique", "get_object"], text)
        for order in ("first", "last"):
            text = f"the {order} object to {verb} the scene"
            yield Phrase(text, [*crossings, order, "filter_order", "get_object"], text)
    for motion in ("moving", "stationary"):
        for moment, verb in (("start", "begins"), ("end", "ends")):
            text = f"the {motion} object when the video {verb}"
            program = ["objects", moment, "get_frame", f"filter_{motion}", "unique"]
            yield Phrase(text, program, text)
    for index in range(len(scene.attributes)):
        hit = _the_object(scene, index)
        program = ["events", *hit.program, "filter_collision", "unique", *hit.program]
        text = f"the object that collides with {hit.text}"
        yield Phrase(text, [*program, "get_col_partner"], "partner")


def _descriptive(scene: Scene) -> Iterator[tuple[str, Phrase]]:
    for counted, sought, things in _sets():
        if not things.template.startswith("color"):  # in most worlds no colour comes twice
            yield (
                "count",
                Phrase(f"How many {counted}?", [*things.program, "count"], things.template),
            )
        yield (
            "exist",
            Phrase(f"Are there any {sought}?", [*things.program, "exist"], things.template),
        )
    subjects = list(_singled_out(scene))
    colors = [attributes["color"] for attributes in scene.attributes]
    for attribute in ("color", "shape", "material"):
        named = [
            Phrase(f"the {color} object", ["objects", color, "filter_color", "unique"], "named")
            for color in colors
            if attribute != "color"
        ]
        for subject in subjects + named:
            query, text = f"query_{attribute}", f"What is the {attribute} of {subject.text}?"
            yield query, Phrase(text, [*subject.program, query], subject.template)


class Questioner:
    """Asks about scene after scene, preferring answers that it has given least so far."""

    def __init__(self, rng: np.random.Generator, descriptive: int, multiple_choice: int) -> None:
        self.rng = rng
        self.descriptive = descriptive
        self.multiple_choice = multiple_choice
        self._given: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)

    def ask(self, scene: Scene) -> list[Question]:
        questions = [
            *self._describe(scene),
            *self._choose(scene, "explanatory", list(self._explanatory(scene))),
            *self._predict(scene),
            *self._choose(scene, "counterfactual", list(self._counterfactual(scene))),
        ]
        return [{"question_id": index, **question} for index, question in enumerate(questions)]

    def _shuffled(self, items: list[Any]) -> list[Any]:
        return [items[index] for index in self.rng.permutation(len(items))]

    def _surplus(self, key: tuple[str, ...], answer: str) -> float:
        """How many more times this answer was given than the average other answer."""
        given = self._given[key]
        others = [count for other, count in given.items() if other != answer]
        return given[answer] - sum(others) / max(1, len(others))

    def _describe(self, scene: Scene) -> Iterator[Question]:
        candidates = defaultdict(list)
        for subtype, phrase in self._shuffled(list(_descriptive(scene))):
            try:
                value = run(scene, phrase.program)
            except IllPosedError:
                continue
            if subtype != "count" or value <= MAX_COUNT:
                candidates[subtype].append((phrase, as_answer(value)))
        for turn in range(self.descriptive):
            subtype = DESCRIPTIVE_SUBTYPES[turn % len(DESCRIPTIVE_SUBTYPES)]
            if not candidates[subtype]:
                continue
            # Draw the template first: else the many rarely true ones crowd out the plain ones.
            template = self.rng.choice([phrase.template for phrase, _ in candidates[subtype]])
            rivals = [pair for pair in candidates[subtype] if pair[0].template == template]
            surplus = [self._surplus((phrase.text,), answer) for phrase, answer in rivals]
            if min(surplus) > 0:
                rivals = candidates[subtype]
                surplus = [self._surplus((phrase.text,), answer) for phrase, answer in rivals]
            phrase, answer = rivals[int(np.argmin(surplus))]
            candidates[subtype].remove((phrase, answer))
            self._given[(phrase.text,)][answer] += 1
            yield {
                "question": phrase.text,
                "question_type": "descriptive",
                "question_subtype": subtype,
                "program": phrase.program,
                "answer": answer,
            }

    def _explanatory(self, scene: Scene) -> Iterator[tuple[Phrase, list[Phrase]]]:
        once = Counter((event.kind, event.objects) for event in scene.events)
        events = [event for event in scene.events if once[event.kind, event.objects] == 1]
        for effect in (event for event in events if event.kind != "in"):
            causes = [_the_event(scene, e) for e in events if e != effect and e.kind != "out"]
            for index in set(range(len(scene.attributes))) - effect.objects:
                other = _the_object(scene, index)
                causes.append(Phrase(f"the presence of {other.text}", other.program, "presence"))
            asked = _the_event(scene, effect)
            program = ["events", *asked.program, "filter_ancestor", "belong_to"]
            for negation, tail in (("", []), ("not ", ["negate"])):
                text = f"What is {negation}responsible when {asked.text}?"
                yield Phrase(text, program + tail, negation + effect.kind), causes

    def _counterfactual(self, scene: Scene) -> Iterator[tuple[Phrase, list[Phrase]]]:
        objects = range(len(scene.attributes))
        for removed in objects:
            gone = _the_object(scene, removed)
            outcomes = [
                _the_event(scene, Event("collision", frozenset(pair), -1), "all_events")
                for pair in combinations(objects, 2)
                if removed not in pair
            ]
            program = ["all_events", *gone.program, "get_counterfact", "belong_to"]
            for negation, tail in (("", []), ("not ", ["negate"])):
                text = f"What will {negation}happen without {gone.text}?"
                yield Phrase(text, program + tail, negation), outcomes

    def _choose(
        self, scene: Scene, kind: str, candidates: list[tuple[Phrase, list[Phrase]]]
    ) -> Iterator[Question]:
        asked = 0
        for question, options in self._shuffled(candidates):
            if asked == self.multiple_choice:
                return
            chosen: list[tuple[Phrase, bool]] = []
            pending = [(o, bool(run(scene, o.program + question.program))) for o in options]
            pending = self._shuffled(pending)
            while pending and len(chosen) < MAX_CHOICES:
                keys = [(kind, question.template, option.template) for option, _ in pending]
                surplus = [self._surplus(k, str(p[1])) for k, p in zip(keys, pending, strict=True)]
                best = int(np.argmin(surplus))
                # A slack of a few keeps "one right, one wrong" from being a rule to exploit.
                if surplus[best] > self.rng.integers(MAX_CHOICES):
                    break
                chosen.append(pending.pop(best))
                self._given[keys[best]][str(chosen[-1][1])] += 1
            if chosen:
                asked += 1
                yield self._with_choices(kind, question, chosen)

    def _predict(self, scene: Scene) -> Iterator[Question]:
        question = Phrase("What will happen next?", ["unseen_events", "belong_to"])
        by_truth = defaultdict(list)
        for event in self._shuffled(run(scene, ["all_events"])):
            option = _the_event(scene, event, "all_events")
            by_truth[run(scene, option.program + question.program)].append(option)
        for right, wrong in list(zip(by_truth[True], by_truth[False], strict=False))[
            : self.multiple_choice
        ]:
            yield self._with_choices("predictive", question, [(right, True), (wrong, False)])

    def _with_choices(
        self, kind: str, question: Phrase, options: list[tuple[Phrase, bool]]
    ) -> Question:
        choices = [
            {
                "choice_id": index,
                "choice": option.text,
                "program": option.program,
                "answer": "correct" if truth else "wrong",
            }
            for index, (option, truth) in enumerate(self._shuffled(options))
        ]
        return {
            "question": question.text,
            "question_type": kind,
            "program": question.program,
            "choices": choices,
        }
