"""A recording's frames, whether they are in a video file or in an array."""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from worldloom.errors import WorldloomError
from worldloom.sources.recordings import Recording, StoredFrames
from worldloom.sources.video import MAX_SIDE, Decoder, probe, video_frames


def frame_rate(recording: Recording) -> float:
    """Reads only headers, which is where most bad files show."""
    video = recording.video
    return video.fps if isinstance(video, StoredFrames) else probe(video).fps


def open_frames(
    recording: Recording, stride: int, decoder: Decoder
) -> tuple[tuple[int, int], Iterator[np.ndarray]]:
    """The native height and width, and every `stride`-th frame (H, W, 3) uint8."""
    video = recording.video
    if isinstance(video, StoredFrames):
        frames: Iterator[np.ndarray] = islice(chain.from_iterable(video.read()), 0, None, stride)
    else:
        frames = video_frames(video, stride, decoder)
    first = next(frames, np.empty(0))
    if first.shape[2:] != (3,) or max(first.shape) > MAX_SIDE:
        raise WorldloomError(
            f"{recording.path}: an episode's frames are {first.shape}, not RGB of up to {MAX_SIDE} "
            "pixels a side"
        )
    return (first.shape[0], first.shape[1]), chain([first], frames)
