"""Grading a store of slots against a store of true masks."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from worldloom.perception import grading
from worldloom.perception.slot_encoder import SlotEncoder
from worldloom.progress import progress
from worldloom.store.sequences import SequenceStore

GRADES = ("fg_ari", "identity_swaps", "position_error", "position_error_guessing")


def grade_slots(encoder: SlotEncoder, slots: SequenceStore, truth: SequenceStore) -> pd.DataFrame:
    """GRADES for each validation and test episode that has masks.

    The position probe is fitted on validation episodes and scored, in pixels, on test ones, beside
    always guessing the mean position.
    """
    num_slots = encoder.config.model.num_slots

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
                yield row, grading.probe_pairs(video, labels, counts)

    probe, rows = grading.LinearProbe(encoder.config.model.slot_dim, 2), []
    for row, pairs in graded("validation"):
        probe.add(*pairs)
        rows.append(row)
    fitted = bool(rows)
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
