import json

import numpy as np
import pytest
from pycocotools import mask as coco

from worldloom.data.sources.annotations import write_annotations
from worldloom.data.sources.clevrer import ClevrerSource
from worldloom.data.store.sequences import SequenceStore, write_sequences

SPLITS = ["train", "validation", "test"]
GRAY = {"color": " Grey", "material": "RUBBER", "shape": "cube"}
BLUE = {"color": "blue", "material": "metal", "shape": "cylinder"}


def annotation():
    """Six frames. Object 7 is listed before object 3, and enters at frame 2."""

    def state(number, frame):
        return {
            "object_id": number,
            "location": [number, frame, 0.2],
            "orientation": [9, 9, 0.5],
            "velocity": [-1, 25, 9],
            "inside_camera_view": number == 3 or frame >= 2,
        }

    return {
        "object_property": [{"object_id": 7} | GRAY, {"object_id": 3} | BLUE],
        "motion_trajectory": [{"objects": [state(7, t), state(3, t)]} for t in range(6)],
        "collision": [{"object_ids": [7, 3], "frame_id": 3}],
    }


def decoded(folder, annotations):
    """A source with these annotations by scene number, and its episodes at a stride of 2."""
    (folder / "source").mkdir()
    with write_sequences(folder / "episodes", "episodes") as writer:
        for number, split in enumerate(SPLITS):
            (folder / f"source/video_{number}.mp4").touch()
            record = {"name": f"video_{number}", "split": split, "stride": 2}
            writer.add(record, frames=np.zeros((3, 4, 4, 3), np.uint8))
    for number, content in annotations.items():
        text = content if isinstance(content, str) else json.dumps(content)
        (folder / f"source/annotation_{number}.json").write_text(text)
    return ClevrerSource(folder / "source"), SequenceStore(folder / "episodes", "episodes")


def stored(folder, annotations):
    source, episodes = decoded(folder, annotations)
    write_annotations(source.annotation_files, episodes, folder / "out")
    return SequenceStore(folder / "out", "annotations")


def test_annotations_are_stored_at_the_kept_frames_in_the_order_of_their_ids(tmp_path):
    store = stored(tmp_path, {0: annotation(), 2: annotation()})
    assert (store.names("train"), store.names("validation", "test")) == (["video_0"], ["video_2"])
    states, collisions, attributes = (
        store.sequence("video_2", name)[:] for name in ("states", "collisions", "attributes")
    )
    assert (states.dtype, collisions.dtype, attributes.dtype) == (np.float32, bool, np.int16)
    assert states[2].tolist() == [[3, 4, 0.5, -1, 25, 1], [7, 4, 0.5, -1, 25, 1]]
    assert states[:, 1, 5].tolist() == [0, 1, 1]
    assert np.argwhere(collisions).tolist() == [[2, 0, 1], [2, 1, 0]]
    assert attributes.tolist() == [[2, 0, 1], [0, 1, 2]]


def test_a_source_without_annotations_gives_an_empty_store(tmp_path):
    store = stored(tmp_path, {})
    assert (store.names("train"), store.details) == ([], {"skipped": {}})


PINK = [{"object_id": 7} | GRAY | {"color": "pink"}, {"object_id": 3} | BLUE]
BAD = [
    (annotation() | {"object_property": PINK}, "object 7 has the color 'pink'"),
    (annotation() | {"object_property": []}, "is empty"),
    (annotation() | {"motion_trajectory": [{"objects": []}] * 6}, "no finite state at frame 0"),
    (annotation() | {"motion_trajectory": [{"objects": []}] * 2}, "covers 1 kept frames"),
    ({"object_property": PINK[1:]}, "motion_trajectory"),
    ("[]", "not a CLEVRER annotation"),
    ('{"object_pro', "not valid JSON"),
]


@pytest.mark.parametrize(("content", "cause"), BAD)
@pytest.mark.parametrize("number", [0, 2])
def test_a_bad_annotation_is_left_out_with_a_warning(tmp_path, capsys, content, cause, number):
    store = stored(tmp_path, {number: content, 1: annotation()})
    assert store.names() == ["video_1"]
    for message in (store.details["skipped"][f"video_{number}"], capsys.readouterr().out):
        assert f"annotation_{number}.json" in message
        assert cause in message


def test_a_bad_annotation_or_mask_file_costs_only_that_scenes_truth(tmp_path, capsys):
    source, episodes = decoded(tmp_path, {2: "[]"})
    counts = coco.encode(np.ones((4, 4), np.uint8, order="F"))["counts"].decode()
    found = BLUE | {"mask": {"size": [4, 4], "counts": counts}}
    proposal = source.source / "proposal_2.json"
    whole = json.dumps({"frames": [{"objects": [found]}] * 6})
    for text, has_masks, named in [
        (whole, True, "annotation_2.json"),
        (whole[:-9], False, "proposal_2.json"),
        (json.dumps({"frames": [{"objects": [found]}] * 2}), False, "proposal_2.json"),
        (whole.replace('"size"', '"extent"'), False, "proposal_2.json"),
    ]:
        proposal.write_text(text)
        ClevrerSource(source.source).write_truth(episodes, tmp_path / "truth")
        truth = SequenceStore(tmp_path / "truth", "masks")
        assert (truth.has("video_2", "masks"), truth.has("video_2", "places")) == (has_masks, False)
        assert named in truth.details["skipped"]["video_2"]
        assert named in capsys.readouterr().out
