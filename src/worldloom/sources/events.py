"""What happens to a video's objects, from CLEVRER's annotations and from a simulator's reruns."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from worldloom.pipeline.errors import WorldloomError
from worldloom.sources.arrays import read_npy
from worldloom.store.folders import read_json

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
