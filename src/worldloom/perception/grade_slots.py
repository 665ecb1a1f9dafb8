"""Grading a store of slots against a store of true masks."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from worldloom.perception import grading
from worldloom.perception.encoders import Segmenter
from worldloom.progress import progress
from worldloom.store.sequences import SequenceStore, SequenceWriter

EVENTS = ("places", "collisions", "without")
GRADES = ("fg_ari", "identity_swaps", "position_error", "position_error_guessing")


def grade_slots(
    encoder: Segmenter, slots: SequenceStore, truth: SequenceStore, objects: SequenceWriter
) -> pd.DataFrame:
    """GRADES for each validation and test episode that has masks.

    The position probe is fitted on validation episodes and scored, in pixels, on test ones, beside
    always guessing the mean position. Test episodes with events go to `objects`, with the slot that
    `owners` (T, K) says holds each object; its details get the probe.
    """
    num_slots, slot_dim = slots.sequence(slots.names()[0], "slots").shape[1:]

    def graded(split: str) -> Iterator[tuple[dict[str, object], tuple[np.ndarray, np.ndarray]]]:
        names = [name for name in slots.names(split) if truth.has(name, "masks")]
        for name in progress(names, f"grading {split} slots", "video"):
            video, labels = slots.sequence(name, "slots")[:], truth.sequence(name, "masks")[:]
            if labels.any():
                counts = grading.overlaps(
                    labels, encoder.segment(video, labels.shape[1:]), num_slots
                )
                row = {"episode": name, "split": split, "fg_ari": grading.video_fg_ari(counts)}
                row["identity_swaps"] = grading.identity_swaps(counts)
                events = {
                    key: truth.sequence(name, key)[:] for key in EVENTS if truth.has(name, key)
                }
                if events and split == "test":
                    unseen = ((0, 0), (0, events["places"].shape[1] - counts.shape[1]))
                    owners = np.pad(grading.owners(counts), unseen, constant_values=-1)
                    objects.add({"name": name}, owners=owners, **events)
                    objects.details["size"] = labels.shape[1:]
                yield row, grading.probe_pairs(video, labels, counts)

    probe, rows = grading.LinearProbe(slot_dim, 2), []
    for row, pairs in graded("validation"):
        probe.add(*pairs)
        rows.append(row)
    fitted = bool(rows)
    objects.details["probe"] = probe.weights()[:-1].tolist() if fitted else None
    for row, (inputs, centres) in graded("test"):
        if fitted:
            row["position_error"] = np.linalg.norm(probe.predict(inputs) - centres, axis=1).mean()
            row["position_error_guessing"] = np.linalg.norm(
                probe.mean_target - centres, axis=1
            ).mean()
        rows.append(row)
    return pd.DataFrame(rows, columns=["episode", "split", *GRADES]).astype(
        dict.fromkeys(GRADES, float)
    )
