"""Running a frozen encoder over every episode."""

from collections.abc import Iterator
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np

from worldloom.progress import progress
from worldloom.store.sequences import SequenceStore, write_sequences
from worldloom.training.hardware import Hardware

# Slot attention runs frame by frame, so it is only fast on several videos at once.
VIDEOS_AT_ONCE = 16


def extract_slots(encoder: Any, episodes: SequenceStore, out: Path, hardware: Hardware) -> None:
    """Store each episode's slots (T, N, D) float32, from the encoder's `encode_together`."""
    encoder.to(hardware.torch_device())
    videos = (episodes.sequence(name, "frames") for name in episodes.names())

    def encoded() -> Iterator[np.ndarray]:
        for _, same_length in groupby(videos, len):
            while batch := list(islice(same_length, VIDEOS_AT_ONCE)):
                with hardware.autocast():
                    slots = encoder.encode_together(batch)
                yield from slots.cpu().numpy()

    with write_sequences(out, "slots") as writer:
        writer.details["encoder_id"] = encoder.fingerprint()
        found = progress(encoded(), "extracting slots", "video", len(episodes.records))
        for slots, record in zip(found, episodes.records, strict=True):
            writer.add({key: record[key] for key in ("name", "split", "fps")}, slots=slots)
