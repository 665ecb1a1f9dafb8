import csv
import io

import pandas as pd
import pytest
from helpers import command

from worldloom.data.verbs import ANCHORS, PRIMITIVES, VerbConfig, label_captions
from worldloom.data.worlds.tabletop.skills import CAPTIONS

EXPECTED = {
    "Turn the tap off": "turn_off",
    "switching on the kettle": "turn_on",
    "turn the knob on the stove": "",
    "put the cup in the sink": "insert_remove",
    "put the cup in front of the sink": "pick_place",
    "Pick up the pen and put it in the bag": "pick_place",
    "put the open jar down": "pick_place",
    "The robot arm slowly opens the door.": "open",
    "she took the lid off": "insert_remove",
    "the red block is lifted": "pick_place",
    "use the sponge to wipe the plate": "wash_rinse",
    "continue chopping onions": "cut",
    "PLACE THE BOOK ON TOP OF THE BOX": "stack_unstack",
    "cleanse the pot": "wash_rinse",  # not a known verb
    "fold the towel": "",
    "shake the bottle": "",
    "juggle three balls": "",
    "the kitchen": "",
    "": "",
}
# EPIC-KITCHENS' verb classes that are primitives.
EPIC = {
    0: "pick_place", 1: "pick_place", 2: "wash_rinse", 3: "open", 4: "close", 5: "insert_remove",
    6: "turn_on", 7: "cut", 8: "turn_off", 9: "pour", 10: "stir", 12: "insert_remove",
    16: "scoop_dump",
}  # fmt: skip


def primitives_of(captions):
    return {text: label.primitive for text, label in label_captions(captions, VerbConfig()).items()}


def test_captions_get_their_primitive_or_none():
    assert primitives_of(EXPECTED) == EXPECTED
    assert tuple(ANCHORS) == PRIMITIVES


def test_the_tabletops_captions_name_their_skills():
    colours = dict.fromkeys(["block", "cube", "cup"], "red")
    expected = {text.format(**colours): name for name, texts in CAPTIONS.items() for text in texts}
    assert primitives_of(expected) == expected


def test_precision_and_recall_on_epic(samples):
    rows = pd.read_csv(samples / "epic/EPIC_100_validation.csv")
    true, given = rows.verb_class.map(EPIC), rows.narration.map(primitives_of(rows.narration))
    right, scored = (given == true).sum(), true.notna()
    assert right / (scored & (given != "")).sum() >= 0.96
    assert right / scored.sum() >= 0.95
    assert (given[~scored] == "").mean() > 0.8


def test_the_command_adds_a_column_and_keeps_formulas_as_text(tmp_path):
    (tmp_path / "t.csv").write_text("id;Text\n-1;open it, now\n=A1;fold it\n")
    printed = command("worldloom", "verbs", tmp_path / "t.csv", "--column", "text").stdout
    assert list(csv.reader(io.StringIO(printed))) == [
        ["id", "Text", "primitive"], ["-1", "open it, now", "open"], ["'=A1", "fold it", ""],
    ]  # fmt: skip


@pytest.mark.parametrize("caption", ["open the door", "cleanse the pot"])
def test_only_a_known_verb_has_full_confidence(caption):
    confidence = label_captions([caption], VerbConfig())[caption].confidence
    assert 0.7 < confidence <= 1
    assert (confidence == 1) == caption.startswith("open")
