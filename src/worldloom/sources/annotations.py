"""CLEVRER's annotations as a store: each object's attributes, states and collisions."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from worldloom.pipeline.errors import WorldloomError, describe
from worldloom.pipeline.progress import progress
from worldloom.programs.scene import ATTRIBUTES, OTHER_SPELLINGS
from worldloom.sources.events import appearance_of, kept_collisions, kept_states, open_annotation
from worldloom.store.sequences import SequenceStore, write_sequences


def _attribute_indices(path: Path, found: dict[str, Any]) -> list[int]:
    indices = []
    for (name, values), written in zip(ATTRIBUTES.items(), appearance_of(found), strict=True):
        value = OTHER_SPELLINGS.get(written, written)
        if value not in values:
            raise WorldloomError(
                f"{path}: object {found['object_id']} has the {name} {found[name]!r}, which is "
                f"not one of {', '.join(values)}"
            )
        indices.append(values.index(value))
    return indices


def _state(found: dict[str, Any]) -> tuple[float, ...]:
    x, y, *_ = found["location"]
    vx, vy, *_ = found["velocity"]
    return x, y, found["orientation"][2], vx, vy, found["inside_camera_view"]


def read_annotation(path: Path, stride: int, frames: int) -> dict[str, np.ndarray]:
    """For the K objects in the order of their ids, and every `stride`-th frame:

    `states` (T, K, 6) float32: x, y, the angle about z, vx and vy in the annotation's units a
    second, and 1 where the object is in view; `collisions` (T, K, K) bool, at the first kept frame
    to show each; `attributes` (K, 3) int16: indices into COLORS, MATERIALS and SHAPES.
    """
    with open_annotation(path) as scene:
        objects = sorted(scene["object_property"], key=lambda found: int(found["object_id"]))
        index = {found["object_id"]: row for row, found in enumerate(objects)}
        if not objects or len(index) != len(objects):
            raise WorldloomError(f"{path}: object_property is empty, or repeats an object_id")
        attributes = np.array([_attribute_indices(path, found) for found in objects], np.int16)
        states = np.full((frames, len(objects), 6), np.nan, np.float32)
        for frame, row, found in kept_states(scene, index, stride, frames):
            states[frame, row] = _state(found)
        collisions = kept_collisions(scene, index, len(objects), stride, frames)
    for frame, row, _ in np.argwhere(~np.isfinite(states))[:1]:
        raise WorldloomError(
            f"{path}: object {objects[row]['object_id']} has no finite state at frame "
            f"{frame * stride}"
        )
    return {"states": states, "collisions": collisions, "attributes": attributes}


def write_annotations(files: Mapping[str, Path], episodes: SequenceStore, out: Path) -> None:
    """Store each episode's annotation, if it has one. `details["skipped"]` names the bad ones."""
    records = [record for record in episodes.records if record["name"] in files]
    skipped: dict[str, str] = {}
    with write_sequences(out, "annotations") as writer:
        writer.details["skipped"] = skipped
        for record in progress(records, "reading annotations", "video"):
            name = record["name"]
            frames = len(episodes.sequence(name, "frames"))
            try:
                sequences = read_annotation(files[name], record["stride"], frames)
            except (WorldloomError, OSError) as error:
                skipped[name] = describe(error)
            else:
                writer.add({"name": name, "split": record["split"]}, **sequences)
    for cause in skipped.values():
        print(f"warning: left out the annotation {cause}")
