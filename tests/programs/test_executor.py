import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from worldloom.data.programs.executor import answer, run
from worldloom.data.programs.scene import (
    ALIASES,
    ARITY,
    ATTRIBUTES,
    COLORS,
    MATERIALS,
    SHAPES,
    Event,
    IllPosedError,
    Scene,
    needs_counterfactual,
    needs_rollout,
)
from worldloom.data.sources.clevrer import read_scenes

RED, BLUE, GREEN, GRAY, CYAN = range(5)


def collision(first, second, frame):
    return Event("collision", frozenset({first, second}), frame)


def looks(*descriptions):
    return [dict(zip(ATTRIBUTES, words.split(), strict=True)) for words in descriptions]


def worked_scene():
    """Red enters at 2 and stops on hitting blue at 5. Blue hits green at 9, which exits at 14.

    Cyan enters at 11, and will hit gray, which never moves. Without blue, red would hit green.
    """
    in_view = np.ones((20, 5), bool)
    in_view[:2, RED] = in_view[:11, CYAN] = in_view[14:, GREEN] = False
    moving = np.zeros((20, 5), bool)
    moving[:5, RED] = moving[5:9, BLUE] = moving[9:, GREEN] = moving[:, CYAN] = True
    return Scene(
        looks(
            "red metal sphere", "blue rubber cylinder", "green rubber sphere", "gray metal cube",
            "cyan metal cylinder",
        ),
        in_view,
        moving,
        [collision(BLUE, GREEN, 9), collision(RED, BLUE, 5)],
        [collision(CYAN, GRAY, 22)],
        lambda removed: [collision(RED, GREEN, 10)] if removed == BLUE else [],
    )  # fmt: skip


SCENE = worked_scene()


def the(color):
    return f"objects {color} filter_color unique"


def hit(first, second, among="events"):
    return f"{among} {the(first)} filter_collision {the(second)} filter_collision unique"


def crossing(color, kind):
    return f"events {the(color)} filter_{kind} unique"


def causes(effect):
    return f"events {effect} filter_ancestor belong_to"


def ask(scene, program, choice=""):
    return answer(scene, program.split(), choice.split())


BLUE_HITS = f"events {the('blue')} filter_collision"
WITHOUT_BLUE = f"all_events {the('blue')} get_counterfact belong_to"
WORKED = [
    ("objects count", 5),
    ("objects metal filter_material cylinder filter_shape unique query_color", "cyan"),
    (f"{the('green')} query_material", "rubber"),
    (f"{the('gray')} query_shape", "cube"),
    ("objects yellow filter_color exist", False),
    ("objects yellow filter_color exist negate", True),
    ("all_events count", 10),
    ("objects null filter_moving", [RED, BLUE, GREEN, CYAN]),
    ("objects null filter_stationary", [GRAY]),
    ("objects start get_frame filter_moving", []),  # red and cyan are not yet in view
    ("objects start get_frame filter_stationary", [BLUE, GREEN, GRAY]),
    ("objects end get_frame filter_moving", [CYAN]),
    ("objects events start get_frame filter_stationary", [BLUE, GREEN, GRAY]),
    ("objects events end get_frame filter_moving", [CYAN]),
    ("objects events filter_start query_frame filter_stationary", [BLUE, GREEN, GRAY]),
    ("objects events filter_end query_frame filter_moving", [CYAN]),
    (f"objects {crossing('cyan', 'in')} get_frame filter_moving", [GREEN, CYAN]),
    (f"{crossing('green', 'out')} get_frame", 14),
    ("events objects filter_out unique query_object", GREEN),
    ("events objects filter_in first filter_order get_object", RED),
    ("events objects filter_in second filter_order get_object", CYAN),
    ("events objects filter_collision count", 2),
    (f"{BLUE_HITS} first filter_order {the('blue')} get_col_partner", RED),
    (f"{BLUE_HITS} last filter_order {the('blue')} query_collision_partner", GREEN),
    (f"events {hit('blue', 'green')} filter_before objects filter_collision count", 1),
    (f"events {hit('blue', 'green')} filter_after objects filter_collision count", 0),
    (f"events {crossing('red', 'in')} filter_after objects filter_in unique get_object", CYAN),
    ("events start filter_after objects filter_in count", 2),
    (f"{crossing('red', 'in')} {causes(crossing('green', 'out'))}", True),  # by way of blue
    (f"{crossing('cyan', 'in')} {causes(crossing('green', 'out'))}", False),
    (f"{hit('blue', 'green')} {causes(hit('red', 'blue'))}", False),  # it comes later
    (f"{the('red')} {causes(hit('blue', 'green'))}", True),
    (f"{the('gray')} {causes(hit('blue', 'green'))}", False),
    (f"{hit('gray', 'cyan', 'all_events')} unseen_events belong_to", True),
    (f"{hit('red', 'blue', 'all_events')} unseen_events belong_to", False),
    (f"{hit('red', 'green', 'all_events')} {WITHOUT_BLUE}", True),
    (f"{hit('gray', 'cyan', 'all_events')} {WITHOUT_BLUE}", False),
    (f"all_events {the('blue')} filter_counterfact count", 1),
]


@pytest.mark.parametrize(("program", "value"), WORKED)
def test_a_hand_worked_scene(program, value):
    assert run(SCENE, program.split()) == value


def test_every_operator_is_worked_by_hand():
    assert {*ARITY, *ALIASES} <= {token for program, _ in WORKED for token in program.split()}


@pytest.mark.parametrize(("frames", "end"), [(128, 125), (32, 31)])
def test_the_end_is_clevrers(frames, end):
    scene = replace(SCENE, in_view=np.ones((frames, 5), bool))
    assert run(scene, ["end", "get_frame"]) == end


@pytest.mark.parametrize(
    "program",
    [
        "objects sphere filter_shape unique",
        the("yellow"),
        hit("red", "green"),
        "events objects filter_out first filter_order",
        "events objects filter_in third filter_order",
        f"{hit('red', 'blue')} get_object",
        "",
        "count",
        "objects objects",
        "events red filter_color",
    ],
)
def test_what_is_ill_posed_is_refused(program):
    with pytest.raises(IllPosedError):
        run(SCENE, program.split())


def test_answers_are_in_clevrers_words():
    assert ask(SCENE, "objects metal filter_material count") == "3"
    assert ask(SCENE, "all_events count") == "5"
    assert ask(SCENE, "objects cube filter_shape exist") == "yes"
    assert ask(SCENE, f"{the('red')} query_shape") == "sphere"
    assert ask(SCENE, causes(hit("blue", "green")), the("red")) == "correct"
    assert ask(SCENE, causes(hit("blue", "green")) + " negate", the("red")) == "wrong"


def unsure(changes):
    """The scene with sure probes, but for {(object, attribute): probabilities}."""
    confidence = [{name: {value: 1.0} for name, value in row.items()} for row in SCENE.attributes]
    for (index, name), chances in changes.items():
        confidence[index][name] = chances
    attributes = [{name: max(p, key=p.get) for name, p in row.items()} for row in confidence]
    return replace(SCENE, attributes=attributes, confidence=confidence)


@pytest.mark.parametrize(("index", "shape"), [(GRAY, "cube"), (BLUE, "cylinder")])
def test_a_description_that_matches_nothing_takes_the_most_probable(index, shape):
    scene = unsure({(index, "color"): {"brown": 0.6, "yellow": 0.4}})
    assert ask(scene, f"{the('yellow')} query_shape") == shape
    assert ask(scene, "objects yellow filter_color exist") == "no"


@pytest.mark.parametrize(("chance", "shape"), [(0.9, "cube"), (0.6, "sphere")])
def test_a_description_that_matches_several_takes_the_most_probable(chance, shape):
    scene = unsure({(RED, "color"): {"red": 0.7}, (GRAY, "color"): {"red": chance}})
    assert ask(scene, f"{the('red')} query_shape") == shape


def test_without_confidence_the_fewest_mismatches_win():
    program = "objects yellow filter_color rubber filter_material sphere filter_shape unique"
    assert ask(SCENE, f"{program} query_color") == "green"


def test_the_two_parties_to_a_collision_are_different_objects():
    scene = unsure(
        {
            (GRAY, "color"): {"gray": 0.6, "yellow": 0.4},
            (RED, "color"): {"red": 0.7, "yellow": 0.3},
        }
    )
    assert ask(scene, "unseen_events belong_to", hit("yellow", "gray", "all_events")) == "wrong"
    scene = replace(scene, unseen=[collision(RED, GRAY, 22)])
    assert ask(scene, "unseen_events belong_to", hit("yellow", "gray", "all_events")) == "correct"


def test_a_choice_that_never_happened_is_no_cause():
    question = causes(crossing("green", "out"))
    assert ask(SCENE, question, hit("red", "green")) == "wrong"
    assert ask(SCENE, f"{question} negate", hit("red", "green")) == "correct"


def test_an_effect_that_was_missed_still_has_causes():
    scene = replace(SCENE, collisions=[collision(RED, BLUE, 5)])
    assert ask(scene, causes(hit("blue", "green")), the("red")) == "correct"
    assert ask(scene, causes(hit("blue", "green")), the("gray")) == "wrong"


def test_of_repeated_events_the_first_collision_and_the_last_exit_count():
    in_view = SCENE.in_view.copy()
    in_view[3, GREEN] = False
    scene = replace(SCENE, in_view=in_view, collisions=[*SCENE.collisions, collision(0, 1, 12)])
    assert ask(scene, causes(crossing("green", "out")), the("red")) == "correct"
    assert ask(scene, causes(hit("red", "blue")), the("green")) == "wrong"


def test_an_order_among_too_few_events_takes_what_there_is():
    assert (
        ask(SCENE, "events objects filter_out second filter_order get_object query_color")
        == "green"
    )


EMPTY = Scene([], np.zeros((20, 0), bool), np.zeros((20, 0), bool), [], [], lambda _: [])


def test_the_last_resort_is_of_the_right_type():
    assert ask(EMPTY, f"{the('red')} query_material") in MATERIALS
    assert ask(EMPTY, f"events {the('red')} filter_collision count") == "0"
    assert ask(EMPTY, f"events {the('red')} filter_collision exist") == "no"
    assert ask(EMPTY, WITHOUT_BLUE, hit("red", "green", "all_events")) == "wrong"
    assert ask(EMPTY, f"{WITHOUT_BLUE} negate", hit("red", "green", "all_events")) == "correct"
    assert ask(SCENE, "filter_color query_shape") in SHAPES


@settings(max_examples=100)
@given(st.integers(0, 5), st.integers(0, 1000))
def test_any_scene_and_any_misparsed_program_get_a_valid_answer(objects, seed):
    rng = np.random.default_rng(seed)
    hits = [collision(0, k, int(rng.integers(6))) for k in range(1, objects) if rng.random() < 0.5]
    scene = Scene(
        [{name: str(rng.choice(v)) for name, v in ATTRIBUTES.items()} for _ in range(objects)],
        rng.random((6, objects)) < rng.choice([0, 0.5, 1]),
        rng.random((6, objects)) < 0.5,
        hits,
        hits,
        lambda _: hits,
    )
    valid = {*"012345", "yes", "no", "correct", "wrong", *COLORS, *MATERIALS, *SHAPES}
    for program, _ in WORKED:
        tokens = program.split()
        assert answer(scene, tokens) in valid
        tokens[rng.integers(len(tokens))] = str(rng.choice([*ARITY, "red", "last"]))
        assert answer(scene, tokens) in valid


def test_which_programs_need_the_predictor():
    programs = ["unseen_events belong_to", WITHOUT_BLUE, "filter_counterfact", "events count"]
    assert [needs_rollout(p.split()) for p in programs] == [True, False, False, False]
    assert [needs_counterfactual(p.split()) for p in programs] == [False, True, True, False]


def named_in(program):
    """The descriptions {attribute: value} in an explanatory program, and its kind of event."""
    described = [
        {
            name: word
            for name, values in ATTRIBUTES.items()
            for word in part.split()
            if word in values
        }
        for part in program.split("objects")[1:]
    ]
    kinds = [kind for kind in ("in", "out", "collision") if f"filter_{kind}" in program]
    return described, (kinds or ["presence"])[0]


def casts(descriptions, chosen=()):
    """Ways to give the descriptions to objects, most objects first: (attributes, indices)."""
    if len(chosen) < len(descriptions):
        for index in range(max(chosen, default=-1) + 1, -1, -1):
            yield from casts(descriptions, (*chosen, index))
        return
    # A value that no question names fills what is left open.
    objects = [dict.fromkeys(ATTRIBUTES, "other") for _ in range(max(chosen) + 1)]
    for description, index in zip(descriptions, chosen, strict=True):
        objects[index].update(description)
    matches = [[k for k, o in enumerate(objects) if d.items() <= o.items()] for d in descriptions]
    if matches == [[index] for index in chosen]:
        yield objects, chosen


def staged_scene(row):
    """A scene with what the row mentions, in which its choice is a cause only if `responsible`."""
    effect, effect_kind = named_in(row["program"])
    cause, cause_kind = named_in(row["choice_program"])
    for objects, indices in casts(effect + cause):
        affected, causing = set(indices[: len(effect)]), set(indices[len(effect) :])
        if (len(affected), len(causing)) != (len(effect), len(cause)):
            continue
        if (affected, effect_kind) == (causing, cause_kind):
            continue
        responsible = (row["answer"] == "correct") != row["program"].endswith("negate")
        in_view = np.ones((10, len(objects)), bool)
        hits = []
        for kind, parties, frame in (
            (effect_kind, affected, 6),
            (cause_kind, causing, 2 if responsible else 8),
        ):
            if kind == "collision":
                hits.append(collision(*parties, frame))
            elif kind != "presence":
                in_view[slice(frame) if kind == "in" else slice(frame, None), min(parties)] = False
        if responsible and (cause_kind == "presence" or not affected & causing):
            if affected >= causing:
                continue
            hits.append(collision(min(causing - affected), min(affected), 4))
        return Scene(objects, in_view, in_view, hits, [], lambda _: [])
    raise AssertionError(f"no scene fits {row}")


def test_the_real_questions_all_run(samples):
    path = samples / "clevrer/explanatory-questions.json"
    rows = [row for scene in read_scenes(path) for row in scene.rows()]
    written = [q for scene in json.loads(path.read_text()).values() for q in scene["questions"]]
    assert len({(row["scene_index"], row["question_id"]) for row in rows}) == 564
    assert len(rows) == sum(len(question["choices"]) for question in written)
    for row in rows:
        program, choice = row["program"].split(), row["choice_program"].split()
        scene = staged_scene(row)
        assert run(scene, choice + program) == (row["answer"] == "correct"), row
        assert answer(scene, program, choice) == row["answer"]
