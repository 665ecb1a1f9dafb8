"""Slots straight from video files, with no store of frames between."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.progress import progress
from worldloom.slots.encoder import SavedEncoder
from worldloom.slots.extraction import Video, add_slots
from worldloom.sources.frames import FrameReader, frame_rate
from worldloom.sources.rates import stride_for
from worldloom.sources.recordings import Recording
from worldloom.sources.video import in_blocks
from worldloom.store.sequences import write_sequences
from worldloom.training.hardware import Hardware

MAX_VIDEO_BYTES = 2 << 30  # a video is held whole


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
