"""The primitive of each frame, from its captions."""

from pathlib import Path

import numpy as np

from worldloom.store.sequences import SequenceStore, write_sequences
from worldloom.verbs.labelling import VerbConfig, label_captions
from worldloom.verbs.primitives import PRIMITIVES, UNLABELLED


def write_primitives(videos: SequenceStore, out: Path, config: VerbConfig) -> None:
    """Store `primitives` (T,): for the step from each frame, an index or UNLABELLED."""
    labels = label_captions(
        (s["caption"] for row in videos.records for s in row["segments"]), config
    )
    counts = np.zeros(len(PRIMITIVES) + 1, int)
    with write_sequences(out, "primitives") as writer:
        for row in videos.records:
            primitives = np.full(len(videos.sequence(row["name"], "frames")), UNLABELLED, np.int8)
            for segment in row["segments"]:
                if primitive := labels[segment["caption"]].primitive:
                    primitives[segment["start"] : segment["stop"]] = PRIMITIVES.index(primitive)
            np.add.at(counts, primitives[:-1], 1)
            writer.add({"name": row["name"]}, primitives=primitives)
        writer.details["pairs"] = dict(
            zip((*PRIMITIVES, "unlabelled"), counts.tolist(), strict=True)
        )
    print(f"{counts[:-1].sum() / counts.sum():.0%} of frame pairs have a primitive")
