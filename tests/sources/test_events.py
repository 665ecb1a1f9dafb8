import json

import numpy as np
import pytest

from worldloom.data.sources.annotations import read_events

OBJECTS = [("red", "metal", "cube"), ("blue", "rubber", "sphere")]


@pytest.mark.parametrize(("red", "frame"), [("red", 1), (" Red ", 1.0), ("RED", "1")])
def test_an_annotation_reads_the_same_however_it_is_spelled(tmp_path, red, frame):
    places = [{"object_id": 0, "location": [1, 2, 0]}, {"object_id": 1, "location": [3, 4, 0]}]
    scene = {
        "object_property": [
            {"object_id": 0, "color": "blue", "material": "rubber", "shape": "sphere"},
            {"object_id": 1, "color": red, "material": "metal", "shape": "cube"},
        ],
        "motion_trajectory": [{"objects": places}] * 4,
        "collision": [{"object_ids": [0, 1], "frame_id": frame}],
    }
    (tmp_path / "scene.json").write_text(json.dumps(scene))
    events = read_events(tmp_path / "scene.json", None, OBJECTS, stride=2, frames=2)
    assert events["places"].tolist() == [[[3, 4], [1, 2]]] * 2
    assert np.argwhere(events["collisions"]).tolist() == [[1, 0, 1], [1, 1, 0]]
