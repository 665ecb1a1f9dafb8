"""CLEVRER's annotations: each object's attributes and states, and what happens to it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from worldloom.data.programs.scene import ATTRIBUTES, OTHER_SPELLINGS
from worldloom.data.sources.arrays import read_npy
from worldloom.data.store.folders import read_json
from worldloom.data.store.sequences import SequenceStore, write_sequences
from worldloom.pipeline.errors import WorldloomError, describe
from worldloom.pipeline.progress import progress

Appearance = tuple[str, str, str]


def appearance_of(found: dict[str, str]) -> Appearance:
    """Proposals have no ids, so an object is known by its colour, material and shape."""
    colour, material, shape = (
        str(found[key]).strip().lower() for key in ("color", "material", "shape")
    )
    return colour, material, shape


@contextmanager
def open_annotation(path: Path) -> Iterator[dict[str, Any]]:
    """The file's JSON. Whatever the block finds missing or malformed in it names the file."""
    try:
        yield read_json(path)
    except (LookupError, TypeError, ValueError, OverflowError, AttributeError) as error:
        raise WorldloomError(f"{path}: not a CLEVRER annotation of its video ({error!r})") from None


def kept_states(
    scene: Mapping[str, Any], index: Mapping[Any, int], stride: int, frames: int
) -> Iterator[tuple[int, int, dict[str, Any]]]:
    """Kept frame, row and state of each object that `index` maps from its id to a row."""
    trajectory = scene["motion_trajectory"][::stride]
    if len(trajectory) != frames:
        raise ValueError(f"it covers {len(trajectory)} kept frames, and the video has {frames}")
    for frame, entry in enumerate(trajectory):
        for found in entry["objects"]:
            if found["object_id"] in index:
                yield frame, index[found["object_id"]], found


def kept_collisions(
    scene: Mapping[str, Any], index: Mapping[Any, int], rows: int, stride: int, frames: int
) -> np.ndarray:
    """(T, rows, rows) bool and symmetric, between the objects in `index`."""
    collisions = np.zeros((frames, rows, rows), bool)
    for hit in scene["collision"]:
        frame = -(-int(hit["frame_id"]) // stride)  # the first kept frame to show it
        if 0 <= frame < frames and set(hit["object_ids"]) <= set(index):
            pair = [index[number] for number in hit["object_ids"]]
            collisions[frame, pair, pair[::-1]] = True
    return collisions


def read_events(
    annotation: Path, reruns: Path | None, objects: Sequence[Appearance], stride: int, frames: int
) -> dict[str, np.ndarray]:
    """For the K `objects`, and every `stride`-th frame:

    `places` (T, K, 2), in the annotation's units, and NaN for an object that it does not know;
    `collisions` (T, K, K) bool; and with `reruns`, `without` (T, K, K, 2): in frame widths, where
    the second object is when the first is left out.
    """
    with open_annotation(annotation) as scene:
        index = {
            found["object_id"]: objects.index(appearance_of(found))
            for found in scene["object_property"]
            if appearance_of(found) in objects
        }
        positions = np.full((frames, len(objects), 2), np.nan, np.float32)
        for frame, row, found in kept_states(scene, index, stride, frames):
            positions[frame, row] = found["location"][:2]
        collisions = kept_collisions(scene, index, len(objects), stride, frames)
    events: dict[str, np.ndarray] = {"places": positions, "collisions": collisions}
    if reruns:
        without = np.full((*collisions.shape, 2), np.nan, np.float32)
        try:
            rows = read_npy(reruns)[::stride]
            without[np.ix_(range(frames), *[list(index.values())] * 2)] = rows[
                np.ix_(range(frames), *[list(index)] * 2)
            ]
        except (ValueError, IndexError) as error:
            raise WorldloomError(
                f"{reruns}: not positions (frames, objects, objects, 2): {error}"
            ) from None
        events["without"] = without
    return events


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
