"""Running a frozen encoder over a store of episodes, or straight over video files."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from worldloom.data.sources.frames import FrameReader, frame_rate
from worldloom.data.sources.recordings import Recording
from worldloom.data.sources.timelines import stride_for
from worldloom.data.sources.video import in_blocks
from worldloom.data.store.episodes import Frames
from worldloom.data.store.parts import write_in_parts
from worldloom.data.store.sequences import SequenceStore, SequenceWriter, write_sequences
from worldloom.encoders.base import SavedEncoder
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.progress import Bar, progress
from worldloom.training.hardware import Hardware

# Slot attention runs frame by frame, so it is only fast on several videos at once.
VIDEOS_AT_ONCE = 16
BATCH_BYTES = 256 << 20  # of frames that are held in memory
Video = tuple[dict[str, Any], Frames]  # an episode's record, and its frames

MAX_VIDEO_BYTES = 2 << 30  # a video is held whole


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


def _decoded(
    name: str, recording: Recording, size: tuple[int, int] | None, max_fps: float | None
) -> Video:
    rate = frame_rate(recording)
    stride = stride_for(rate, max_fps)
    blocks, held = [], 0
    for block in in_blocks(iter(FrameReader(recording, stride)), size):
        blocks.append(block)
        if (held := held + block.nbytes) > MAX_VIDEO_BYTES:
            raise WorldloomError(
                f"{recording.path}: its frames take over {MAX_VIDEO_BYTES >> 30} GB. Lower --size "
                "or --fps, or run `worldloom ingest` and give its store as the source."
            )
    return {"name": name, "split": None, "fps": rate / stride}, np.concatenate(blocks)


def slots_from_videos(
    encoder: SavedEncoder, recordings: Mapping[str, Recording], out: Path, hardware: Hardware, *,
    size: tuple[int, int] | None = None, max_fps: float | None = None, skip_bad: bool = False,
) -> None:  # fmt: skip
    """The slots are those that `ingest` with these options and then `extract_slots` would store."""

    def usable() -> Iterator[Video]:
        skipped = []
        for name, recording in recordings.items():
            try:
                yield _decoded(name, recording, size, max_fps)
            except WorldloomError as error:
                if not skip_bad:
                    raise
                skipped.append(error)
                print(f"skipped {error}")
                bar.update()
        if len(skipped) == len(recordings):
            raise WorldloomError(f"no video could be used. The first: {skipped[0]}")

    with (
        write_sequences(out, "slots") as writer,
        progress((), "extracting slots", "video", len(recordings)) as bar,
    ):
        add_slots(writer, encoder, usable(), hardware, bar)
