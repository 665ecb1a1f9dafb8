"""What happens to a video's objects, from CLEVRER's annotations and from a simulator's reruns."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from worldloom.errors import WorldloomError
from worldloom.store.folders import read_json

Looks = tuple[str, str, str]


def looks_of(found: dict[str, str]) -> Looks:
    """Proposals have no ids, so an object is known by its colour, material and shape."""
    colour, material, shape = (
        str(found[key]).strip().lower() for key in ("color", "material", "shape")
    )
    return colour, material, shape


def read_events(
    annotation: Path, reruns: Path | None, objects: Sequence[Looks], stride: int, frames: int
) -> dict[str, np.ndarray]:
    """For the K `objects`, and every `stride`-th frame:

    `places` (T, K, 2), in the annotation's units, and NaN for an object that it does not know;
    `collisions` (T, K, K) bool; and with `reruns`, `without` (T, K, K, 2): in frame widths, where
    the second object is when the first is left out.
    """
    places = np.full((frames, len(objects), 2), np.nan, np.float32)
    collisions = np.zeros((frames, len(objects), len(objects)), bool)
    try:
        scene = read_json(annotation)
        index = {
            found["object_id"]: objects.index(looks_of(found))
            for found in scene["object_property"]
            if looks_of(found) in objects
        }
        for row, frame in zip(places, scene["motion_trajectory"][::stride], strict=True):
            for found in frame["objects"]:
                if found["object_id"] in index:
                    row[index[found["object_id"]]] = found["location"][:2]
        for hit in scene["collision"]:
            frame = -(-int(hit["frame_id"]) // stride)  # the first kept frame to show it
            if frame < frames and set(hit["object_ids"]) <= set(index):
                pair = [index[number] for number in hit["object_ids"]]
                collisions[frame, pair, pair[::-1]] = True
    except (KeyError, TypeError, ValueError) as error:
        raise WorldloomError(
            f"{annotation}: not a CLEVRER annotation of its video ({error!r})"
        ) from None
    events: dict[str, np.ndarray] = {"places": places, "collisions": collisions}
    if reruns:
        without = np.full((*collisions.shape, 2), np.nan, np.float32)
        try:
            rows = np.load(reruns, allow_pickle=False)[::stride]
            without[np.ix_(range(frames), *[list(index.values())] * 2)] = rows[
                np.ix_(range(frames), *[list(index)] * 2)
            ]
        except (ValueError, IndexError, EOFError) as error:
            raise WorldloomError(
                f"{reruns}: not places (frames, objects, objects, 2): {error}"
            ) from None
        events["without"] = without
    return events
