"""Grading slots against true masks, whose labels are 0 for the background.

Test episodes with events go to a store of `objects`, with the slot that `owners` (T, K) says holds
each object, and their true `centres` (T, K, 2) in pixels. Its details get the linear map from a
slot to its position in pixels: `probe` (D, 2) and `probe_bias`.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from worldloom.data.store.sequences import SequenceStore, SequenceWriter
from worldloom.encoders.base import SavedEncoder
from worldloom.encoders.geometry import CENTRE, is_present, mask_geometry
from worldloom.evaluation.probes import LinearProbe
from worldloom.pipeline.progress import progress

# An object with less than this share of its largest area showing is too cut off to judge.
MIN_VISIBLE_SHARE = 0.5

EVENTS = ("places", "collisions", "without")
GRADES = ("fg_ari", "identity_swaps", "position_error", "position_error_guessing")


def overlaps(truth: np.ndarray, assigned: np.ndarray, num_slots: int) -> np.ndarray:
    """Pixel counts (T, objects, slots), from true labels and slot indices, each (T, H, W)."""
    shape = len(truth), int(truth.max()) + 1, num_slots
    frames = np.arange(len(truth))[:, None, None]
    cells = np.ravel_multi_index((frames, truth, assigned), shape)
    return np.bincount(cells.ravel(), minlength=np.prod(shape)).reshape(shape)[:, 1:]


def adjusted_rand_index(table: np.ndarray) -> float:
    """ARI from a contingency table. 1 is the same grouping, and 0 is chance."""

    def pairs(counts: np.ndarray) -> float:
        return float((counts * (counts - 1.0)).sum() / 2)

    rows = pairs(table.sum(1))
    columns = pairs(table.sum(0))
    expected = rows * columns / max(1.0, pairs(table.sum()))
    room = (rows + columns) / 2 - expected
    return (pairs(table) - expected) / room if room else 1.0


def video_fg_ari(counts: np.ndarray) -> float:
    """ARI over the foreground pixels of all frames at once, so a change of slot costs."""
    return adjusted_rand_index(counts.sum(0))


def _well_visible(counts: np.ndarray) -> np.ndarray:
    areas = counts.sum(2)
    return areas > MIN_VISIBLE_SHARE * areas.max(0)


def identity_swaps(counts: np.ndarray) -> float:
    """The mean number of times that an object passes from one slot to another."""
    changes = [np.count_nonzero(np.diff(slots[slots >= 0])) for slots in owners(counts).T]
    return float(np.mean(changes))


def owners(counts: np.ndarray) -> np.ndarray:
    """(T, objects): the slot with most of each object, or -1 where too little of it shows."""
    return np.where(_well_visible(counts), counts.argmax(2), -1).astype(np.int16)


def whole_centres(truth: np.ndarray, objects: int) -> np.ndarray:
    """(T, objects, 2) in pixels, and NaN where an object is absent or the frame's edge cuts it."""
    # The geometry's last slot is the background.
    geometry = mask_geometry(np.where(truth > 0, truth - 1, objects), objects + 1)
    centres = geometry[..., CENTRE] * truth.shape[:0:-1] - 0.5
    centres[~is_present(geometry)] = np.nan
    edges = np.concatenate([truth[:, 0], truth[:, -1], truth[:, :, 0], truth[:, :, -1]], 1)
    centres[np.arange(len(truth))[:, None], edges.astype(int) - 1] = np.nan
    return centres[:, :objects].astype(np.float32)


def probe_pairs(
    slots: np.ndarray, truth: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Slots (n, D), and the centre (n, 2) in pixels of the object that each one follows."""
    visible = _well_visible(counts)
    y, x = np.indices(truth.shape[1:])
    inputs, centres = [], []
    for index, slot in zip(*linear_sum_assignment(counts.sum(0), maximize=True), strict=True):
        masks = truth[visible[:, index]] == index + 1
        moments = [(masks * axis).sum((1, 2)) / masks.sum((1, 2)) for axis in (x, y)]
        inputs.append(slots[visible[:, index], slot])
        centres.append(np.stack(moments, 1))
    return np.concatenate(inputs), np.concatenate(centres)


def _videos(
    slots: SequenceStore, truth: SequenceStore, split: str
) -> Iterator[tuple[str, np.ndarray, np.ndarray, dict[str, np.ndarray]]]:
    """The name, slots, true labels and events of each video that shows an object."""
    names = [name for name in slots.names(split) if truth.has(name, "masks")]
    found = zip(
        names, slots.read_many(names, "slots"), truth.read_many(names, "masks"), strict=True
    )
    for name, video, labels in progress(found, f"grading {split} slots", "video", len(names)):
        if labels.any():
            events = {key: truth.sequence(name, key)[:] for key in EVENTS if truth.has(name, key)}
            if events:
                events["centres"] = whole_centres(labels, events["places"].shape[1])
            yield name, video, labels, events


def _keep_probe(objects: SequenceWriter, weights: np.ndarray | None) -> None:
    objects.details["probe"] = None if weights is None else weights[:-1].tolist()
    objects.details["probe_bias"] = None if weights is None else weights[-1].tolist()


def _on_centre(weights: np.ndarray, slot_dim: int) -> np.ndarray:
    """A map (3, 2) of the centre, as one (slot_dim + 1, 2) of the whole slot."""
    whole = np.zeros((slot_dim + 1, 2))
    whole[CENTRE], whole[-1] = weights[:2], weights[2]
    return whole


def _slot_shape(slots: SequenceStore) -> tuple[int, ...]:
    return slots.sequence(slots.names()[0], "slots").shape[1:]


def no_grades() -> pd.DataFrame:
    return pd.DataFrame(columns=["episode", "split", *GRADES]).astype(dict.fromkeys(GRADES, float))


def grade_slots(
    encoder: SavedEncoder, slots: SequenceStore, truth: SequenceStore, objects: SequenceWriter
) -> pd.DataFrame:
    """GRADES for each validation and test episode that has masks.

    Positions are scored in pixels on test episodes, beside always guessing the mean. A slot with
    geometry states its own. For any other, a probe is fitted on validation episodes.
    """
    num_slots, slot_dim = _slot_shape(slots)
    has_geometry = slots.details.get("geometry", False)

    def graded(split: str) -> Iterator[tuple[dict[str, object], tuple[np.ndarray, np.ndarray]]]:
        for name, video, labels, events in _videos(slots, truth, split):
            counts = overlaps(labels, encoder.segment(video, labels.shape[1:]), num_slots)
            row = {"episode": name, "split": split, "fg_ari": video_fg_ari(counts)}
            row["identity_swaps"] = identity_swaps(counts)
            if events and split == "test":
                unseen = ((0, 0), (0, events["places"].shape[1] - counts.shape[1]))
                held = np.pad(owners(counts), unseen, constant_values=-1)
                if has_geometry:
                    held[held == num_slots - 1] = -1  # the background follows no object
                objects.add({"name": name}, owners=held, **events)
                objects.details["size"] = labels.shape[1:]
            yield row, probe_pairs(video, labels, counts)

    probe = LinearProbe(slot_dim, 2)
    rows = []
    for row, pairs in graded("validation"):
        probe.add(*pairs)
        rows.append(row)
    fitted = bool(rows)
    weights = probe.weights() if fitted else None
    if has_geometry:
        height, width = objects.details["size"] = slots.details["size"]
        weights = _on_centre(np.array([[width, 0], [0, height], [-0.5, -0.5]]), slot_dim)
    _keep_probe(objects, weights)
    for row, (inputs, centres) in graded("test"):
        if weights is not None:
            found = inputs @ weights[:-1] + weights[-1]
            row["position_error"] = np.linalg.norm(found - centres, axis=1).mean()
        if fitted:
            guessed = np.linalg.norm(probe.mean_target - centres, axis=1)
            row["position_error_guessing"] = guessed.mean()
        rows.append(row)
    return pd.DataFrame(rows, columns=no_grades().columns).astype(dict.fromkeys(GRADES, float))


def locate_annotated(slots: SequenceStore, truth: SequenceStore, objects: SequenceWriter) -> None:
    """Fill `objects` for slots that were made from annotations, and so need no grades."""
    probe = LinearProbe(2, 2)
    pairs = 0
    for split in ("validation", "test"):
        for name, video, labels, events in _videos(slots, truth, split):
            if not events:
                continue
            view = slots.details["view"]
            positions = (events["places"] - view["corner"]) / view["side"]
            same = np.linalg.norm(positions[:, :, None] - video[:, None, :, CENTRE], axis=3) < 1e-4
            same &= is_present(video)[:, None]
            owners = np.where(same.any(2), same.argmax(2), -1).astype(np.int16)
            if split == "test":
                objects.add({"name": name}, owners=owners, **events)
                objects.details["size"] = labels.shape[1:]
            else:
                known = (owners >= 0) & np.isfinite(events["centres"][..., 0])
                probe.add(positions[known], events["centres"][known])
                pairs += known.sum()
    _keep_probe(objects, _on_centre(probe.weights(), _slot_shape(slots)[1]) if pairs else None)
