"""A recording's frames, whether they are in a video file or in an array."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from pathlib import Path

import numpy as np

from worldloom.data.sources.recordings import Recording, StoredFrames, VideoSpan
from worldloom.data.sources.timelines import Timeline
from worldloom.data.sources.video import (
    Decoder,
    KeptFrames,
    span_frames,
    span_indices,
    video_frames,
)
from worldloom.data.sources.video_headers import probe, require_video
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import MAX_SIDE

READ_AHEAD_BYTES = 8 << 20
# A thread cannot be interrupted, and at a longer stride it would be slow to finish its frames.
READ_AHEAD_STRIDE = 64


def timeline_of(recording: Recording) -> Timeline | None:
    """That of a whole video file. Where a data set states the rate, its rows count the frames."""
    video = recording.video
    return probe(video) if isinstance(video, Path) and not recording.fps else None


def frame_rate(recording: Recording) -> float:
    """Reads only headers and timestamps, which is where most bad files show."""
    if recording.problem:
        raise WorldloomError(recording.problem)
    if isinstance(recording.video, StoredFrames):
        return recording.video.fps
    if recording.fps:
        require_video(recording.path)
    return recording.fps or probe(recording.path).fps


def frame_count(recording: Recording) -> int:
    """Without decoding."""
    video = recording.video
    if isinstance(video, StoredFrames):
        return video.length
    if isinstance(video, VideoSpan):
        return video.frames or len(span_indices(video))
    return len(timeline_of(recording) or probe(video).stamps)


def _read_ahead(frames: Iterator[np.ndarray], count: int) -> Iterator[np.ndarray]:
    """Decode the next `count` frames in a thread, while the caller resizes and stores the last."""
    with ThreadPoolExecutor(1) as worker:
        coming = worker.submit(list, islice(frames, count))
        while batch := coming.result():
            coming = worker.submit(list, islice(frames, count))
            yield from batch


def _stored_frames(blocks: Iterable[np.ndarray], stride: int) -> KeptFrames:
    count = 0
    for block in blocks:
        yield from block[-count % stride :: stride]
        count += len(block)
    return count


class FrameReader:
    """Every `stride`-th frame (H, W, 3) uint8 of a recording, once.

    `size` is the native height and width. After the last frame, `count` is the number before the
    stride.
    """

    def __init__(self, recording: Recording, stride: int = 1, decoder: Decoder = "pyav") -> None:
        self.count = 0
        self._stride = stride
        self._frames = self._counted(recording, stride, decoder)
        self._first = next(self._frames, np.empty(0))
        if self._first.shape[2:] != (3,) or max(self._first.shape) > MAX_SIDE:
            raise WorldloomError(
                f"{recording.path}: an episode's frames are {self._first.shape}, not RGB of up to "
                f"{MAX_SIDE} pixels a side"
            )
        self.size = self._first.shape[0], self._first.shape[1]

    def _counted(self, recording: Recording, stride: int, decoder: Decoder) -> Iterator[np.ndarray]:
        video = recording.video
        if isinstance(video, StoredFrames):
            self.count = yield from _stored_frames(video.read(), stride)
        elif isinstance(video, Path):
            self.count = yield from video_frames(video, stride, decoder, bool(recording.fps))
        elif decoder == "pyav":
            self.count = yield from span_frames(video, stride)
        else:
            raise WorldloomError(
                f"{video.path}: holds many episodes, and only pyav can cut them out"
            )

    def __iter__(self) -> Iterator[np.ndarray]:
        if self._stride > READ_AHEAD_STRIDE:
            return chain([self._first], self._frames)
        ahead = max(1, READ_AHEAD_BYTES // self._first.nbytes)
        return chain([self._first], _read_ahead(self._frames, ahead))
