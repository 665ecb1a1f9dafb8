"""A recording's frames, whether they are in a video file or in an array."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice

import numpy as np

from worldloom.pipeline.errors import WorldloomError
from worldloom.sources.recordings import Recording, StoredFrames, VideoSpan
from worldloom.sources.video import MAX_SIDE, Decoder, probe, span_frames, video_frames

READ_AHEAD_BYTES = 8 << 20


def frame_rate(recording: Recording) -> float:
    """Reads only headers, which is where most bad files show."""
    if recording.problem:
        raise WorldloomError(recording.problem)
    if isinstance(recording.video, StoredFrames):
        return recording.video.fps
    header = probe(recording.path)
    return recording.fps or header.fps


def frame_count(recording: Recording) -> int:
    """From headers where they say, and otherwise by reading the frames."""
    video = recording.video
    if isinstance(video, StoredFrames):
        return video.length
    if isinstance(video, VideoSpan):
        return video.frames or round(((video.stop or 0) - video.start) * frame_rate(recording))
    return probe(video).frames or sum(1 for _ in video_frames(video))


def _read_ahead(frames: Iterator[np.ndarray], count: int) -> Iterator[np.ndarray]:
    """Decode the next `count` frames in a thread, while the caller resizes and stores the last."""
    with ThreadPoolExecutor(1) as worker:
        coming = worker.submit(list, islice(frames, count))
        while batch := coming.result():
            coming = worker.submit(list, islice(frames, count))
            yield from batch


def open_frames(
    recording: Recording, stride: int, decoder: Decoder
) -> tuple[tuple[int, int], Iterator[np.ndarray]]:
    """The native height and width, and every `stride`-th frame (H, W, 3) uint8."""
    video = recording.video
    if isinstance(video, StoredFrames):
        frames: Iterator[np.ndarray] = islice(chain.from_iterable(video.read()), 0, None, stride)
    elif isinstance(video, VideoSpan):
        if decoder != "pyav":
            raise WorldloomError(
                f"{video.path}: holds many episodes, and only pyav can cut them out"
            )
        frames = span_frames(video, stride)
    else:
        frames = video_frames(video, stride, decoder)
    first = next(frames, np.empty(0))
    if first.shape[2:] != (3,) or max(first.shape) > MAX_SIDE:
        raise WorldloomError(
            f"{recording.path}: an episode's frames are {first.shape}, not RGB of up to {MAX_SIDE} "
            "pixels a side"
        )
    return (first.shape[0], first.shape[1]), chain(
        [first], _read_ahead(frames, max(1, READ_AHEAD_BYTES // first.nbytes))
    )
