import pandas as pd
import pytest
from helpers import CPU

from worldloom.data.sources.clevrer import read_scenes
from worldloom.extensions.reasoner.config import ParserConfig
from worldloom.extensions.reasoner.parser import ProgramParser
from worldloom.extensions.reasoner.training import train_parser
from worldloom.pipeline.errors import WorldloomError
from worldloom.training.loop import Run

CONFIG = ParserConfig(
    transformer={"layers": 2, "width": 32, "heads": 4, "mlp_dim": 64},
    train={"steps": 150, "batch_size": 16, "lr": 5e-3, "validations": 2, "validation_batches": 1},
)


def table(a, b, split):
    """Questions about two objects, each given as its words and its filters."""
    the_a, the_b = (f"objects {filters} unique" for _, filters in (a, b))
    hit = f"{the_b} filter_collision {the_a} filter_collision unique"
    choice = f"the {b[0]}'s colliding with the {a[0]}"
    cause = f"events events {the_a} filter_out unique filter_ancestor belong_to"
    removal = f"all_events {the_a} get_counterfact belong_to"
    possible = f"all_events {hit}"
    rows = [
        (f"How many {a[0]}s enter?", f"events objects {a[1]} filter_in count", "", ""),
        (f"How many {a[0]}s exit?", f"events objects {a[1]} filter_out count", "", ""),
        (f"What caused the {a[0]}'s exit?", cause, choice, f"events {hit}"),
        (f"What caused the {a[0]}'s exit?", cause, f"the presence of the {b[0]}", the_b),
        (f"Without the {a[0]}, what will happen?", removal, choice, possible),
        (f"Without the {a[0]}, what will not happen?", f"{removal} negate", choice, possible),
    ]
    columns = ["question", "program", "choice", "choice_program"]
    return pd.DataFrame(rows, columns=columns).assign(split=split)


def programs(rows):
    return [(row.program.split(), row.choice_program.split()) for row in rows.itertuples()]


SEEN = table(("red object", "red filter_color"), ("cube", "cube filter_shape"), "train")
UNSEEN = table(
    ("Cyan metal SPHERE", "cyan filter_color metal filter_material sphere filter_shape"),
    ("rubber object", "rubber filter_material"),
    "test",
)


@pytest.fixture(scope="module")
def parser(tmp_path_factory):
    return train_parser(SEEN, CONFIG, Run(CPU, 0, tmp_path_factory.mktemp("curves")))


def test_it_parses_attributes_that_it_never_saw(parser):
    assert parser.parse_rows(UNSEEN.question, UNSEEN.choice) == programs(UNSEEN)
    assert parser.parse(UNSEEN.question) == [program for program, _ in programs(UNSEEN)]


def test_a_saved_parser_parses_alike(parser, tmp_path):
    parser.save(tmp_path / "parser")
    loaded = ProgramParser.load(tmp_path / "parser")
    assert loaded.parse_rows(UNSEEN.question, UNSEEN.choice) == programs(UNSEEN)


def test_any_words_get_a_program_without_placeholders(parser):
    parsed = parser.parse(["", "¿Qué?", "why " * 100])
    assert [bool(program) and "#0" not in program for program in parsed] == [True] * 3
    assert parser.parse([]) == []


def test_questions_without_programs_are_refused(tmp_path):
    with pytest.raises(WorldloomError, match="no training question has a program"):
        train_parser(SEEN.assign(program=""), CONFIG, Run(CPU, 0, tmp_path))


def test_it_parses_held_out_real_questions(samples, tmp_path):
    scenes = read_scenes(samples / "clevrer/explanatory-questions.json")
    splits = ["test", "validation", "train", "train", "train"]
    rows = pd.DataFrame(
        row | {"split": splits[at % 5]} for at, scene in enumerate(scenes) for row in scene.rows()
    )
    parser = train_parser(rows, CONFIG, Run(CPU, 0, tmp_path))
    held_out = rows[rows.split == "test"]
    assert parser.parse_rows(held_out.question, held_out.choice) == programs(held_out)
