"""Running a frozen encoder over every episode."""

from collections.abc import Sequence
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from worldloom.pipeline.progress import Bar
from worldloom.slots.encoder import SavedEncoder
from worldloom.store.parts import write_in_parts
from worldloom.store.sequences import SequenceStore, SequenceWriter
from worldloom.training.hardware import Hardware

# Slot attention runs frame by frame, so it is only fast on several videos at once.
VIDEOS_AT_ONCE = 16


def extract_slots(
    encoder: SavedEncoder, episodes: SequenceStore, out: Path, hardware: Hardware
) -> None:
    """Store each episode's slots (T, N, D), from the encoder's `encode_together`."""
    details: dict[str, Any] = {"encoder_id": encoder.fingerprint(), "by_place": encoder.by_place}
    at_once = VIDEOS_AT_ONCE
    if encoder.has_geometry:
        at_once = 1  # these take a video at a time, and the bar should move with each
        size = episodes.sequence(episodes.names()[0], "frames").shape[1:3]
        details |= {"geometry": True, "size": size}
    encoder.to(hardware.torch_device())

    def write(writer: SequenceWriter, records: Sequence[dict[str, Any]], bar: Bar) -> None:
        writer.details.update(details)
        videos = ((record, episodes.sequence(record["name"], "frames")) for record in records)
        for _, same_length in groupby(videos, lambda video: len(video[1])):
            while batch := list(islice(same_length, at_once)):
                with hardware.autocast():
                    found = encoder.encode_together([frames for _, frames in batch])
                for (record, _), slots in zip(batch, found.cpu().numpy(), strict=True):
                    writer.add({key: record[key] for key in ("name", "split", "fps")}, slots=slots)
                bar.update(len(batch))

    write_in_parts(out, "slots", episodes.records, write, "extracting slots")
