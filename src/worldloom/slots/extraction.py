"""Running a frozen encoder over every episode."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from worldloom.pipeline.progress import Bar
from worldloom.slots.encoder import SavedEncoder
from worldloom.store.episodes import Frames
from worldloom.store.parts import write_in_parts
from worldloom.store.sequences import SequenceStore, SequenceWriter
from worldloom.training.hardware import Hardware

# Slot attention runs frame by frame, so it is only fast on several videos at once.
VIDEOS_AT_ONCE = 16
BATCH_BYTES = 256 << 20  # of frames that are held in memory
Video = tuple[dict[str, Any], Frames]  # an episode's record, and its frames


def _batches(videos: Iterable[Video], at_once: int) -> Iterator[list[Video]]:
    """Runs of videos of one shape."""
    batch: list[Video] = []
    for video in videos:
        frames = video[1]
        if batch and frames.shape != batch[0][1].shape:
            yield batch
            batch = []
        batch.append(video)
        held = len(batch) * frames.nbytes if isinstance(frames, np.ndarray) else 0
        if len(batch) == at_once or held >= BATCH_BYTES:
            yield batch
            batch = []
    if batch:
        yield batch


def add_slots(
    writer: SequenceWriter,
    encoder: SavedEncoder,
    videos: Iterable[Video],
    hardware: Hardware,
    bar: Bar,
) -> None:
    """Add each video's slots (T, N, D), from the encoder's `encode_together`."""
    writer.details.update(encoder_id=encoder.fingerprint(), by_place=encoder.by_place)
    encoder.to(hardware.torch_device())
    # Those with geometry take a video at a time, and the bar should move with each.
    for batch in _batches(videos, 1 if encoder.has_geometry else VIDEOS_AT_ONCE):
        if encoder.has_geometry and "size" not in writer.details:
            writer.details.update(geometry=True, size=batch[0][1].shape[1:3])
        with hardware.autocast():
            found = encoder.encode_together([frames for _, frames in batch])
        for (record, _), slots in zip(batch, found.cpu().numpy(), strict=True):
            writer.add({key: record[key] for key in ("name", "split", "fps")}, slots=slots)
        bar.update(len(batch))


def extract_slots(
    encoder: SavedEncoder, episodes: SequenceStore, out: Path, hardware: Hardware
) -> None:
    """Store the slots of every episode of a store."""

    def write(writer: SequenceWriter, records: Sequence[dict[str, Any]], bar: Bar) -> None:
        videos = ((record, episodes.sequence(record["name"], "frames")) for record in records)
        add_slots(writer, encoder, videos, hardware, bar)

    write_in_parts(out, "slots", episodes.records, write, "extracting slots")
