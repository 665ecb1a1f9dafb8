"""Decoding a video file to RGB frames, with PyAV or decord."""

from collections.abc import Generator, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Literal

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import Section
from worldloom.sources.orientation import UPRIGHT, display_matrix, displayed
from worldloom.sources.recordings import VideoSpan
from worldloom.sources.video_headers import (
    frame_times,
    open_video,
    probe,
    unreadable,
    whole_packets,
)

Decoder = Literal["pyav", "decord"]
# Yields the frames kept, (H, W, 3) uint8, and returns how many there were before the stride.
KeptFrames = Generator[np.ndarray, None, int]

BLOCK_BYTES = 16 << 20


class VideoConfig(Section):
    decoder: Decoder


def _decoded(
    path: Path, stream: av.VideoStream, packets: Iterable[av.Packet]
) -> Iterator[av.VideoFrame]:
    """A decoder hides damage under a neighbouring frame's pixels, unless it is told not to."""
    stream.codec_context.options = {"err_detect": "crccheck+explode"}
    has_begun = False
    for packet in packets:
        has_begun |= packet.is_keyframe
        try:
            frames = stream.decode(packet)
        except av.InvalidDataError:
            if has_begun:
                raise
            continue  # a captured stream may start before its first key frame
        for frame in frames:
            if frame.is_corrupt:
                raise unreadable(path, f"the frame at {frame.time or 0:.2f} s has errors")
            has_begun = True
            yield frame


def _kept(frames: Iterable[av.VideoFrame], stride: int) -> KeptFrames:
    to_rgb = VideoReformatter()
    count = 0
    for frame in frames:
        if count == 0:
            matrix = display_matrix(frame)
        if count % stride == 0:
            pixels = to_rgb.reformat(frame, format="rgb24", threads=1).to_ndarray()
            yield pixels if matrix is UPRIGHT else displayed(pixels, matrix)
        count += 1
    return count


def _within(
    span: VideoSpan, container: InputContainer, stream: av.VideoStream
) -> Iterator[av.VideoFrame]:
    """A frame counts from half its duration before its time."""
    slack = 0.5 / probe(span.path).fps
    origin = stream.start_time or 0
    tick = float(stream.time_base or 1)
    container.seek(origin + int(max(0, span.start - slack) / tick), stream=stream)
    for frame in _decoded(span.path, stream, container.demux(stream)):
        seconds = ((frame.pts or 0) - origin) * tick + slack
        if seconds > span.stop:
            return
        if seconds > span.start:
            yield frame


def span_frames(span: VideoSpan, stride: int) -> KeptFrames:
    with open_video(span.path) as (container, stream):
        count = yield from _kept(islice(_within(span, container, stream), span.frames), stride)
    if count < (span.frames or 1):
        raise WorldloomError(
            f"{span.path}: has {count} frames from {span.start:.2f} s on, where an episode needs "
            f"{span.frames or 'some'}"
        )
    return count


def _pyav_frames(path: Path, stride: int) -> KeptFrames:
    with open_video(path) as (container, stream):
        packets = whole_packets(path, container, stream)
        count = yield from _kept(_decoded(path, stream, packets), stride)
    if count == 0:
        raise unreadable(path, "it has no frame")
    return count


def _decord_frames(path: Path, stride: int) -> KeptFrames:
    try:
        import decord
    except ImportError:
        raise WorldloomError(
            "video.decoder is decord, which is not installed. Run `pip install decord`."
        ) from None
    count = len(frame_times(path))
    first = next(_pyav_frames(path, 1))
    try:
        reader = decord.VideoReader(str(path.absolute()), num_threads=1, fault_tol=0)
        for index in range(len(reader)):
            frame = reader.next()
            if index == 0 and (len(reader) != count or not _alike(frame.asnumpy(), first)):
                raise WorldloomError(
                    f"{path}: decord does not show it as a player does: it may be trimmed or "
                    "mirrored, or have cover art. Use video.decoder: pyav."
                )
            if index % stride == 0:
                yield frame.asnumpy()
    except (decord.DECORDError, RuntimeError):
        raise WorldloomError(
            f"{path}: decord cannot decode it. It is truncated, or in a codec that decord lacks, "
            "such as AV1; video.decoder: pyav reads more codecs."
        ) from None
    return count


def _alike(one: np.ndarray, other: np.ndarray) -> bool:
    """Nearer to each other than to a mirror image, since two decoders' colours differ a little."""
    if one.shape != other.shape:
        return False
    same, *mirrored = (
        np.abs(one.astype(np.int16) - np.flip(other, axes)).mean() for axes in ((), 0, 1, (0, 1))
    )
    return bool(same <= min(mirrored) + 0.5)


def resized(frame: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    if frame.shape[:2] == size:
        return frame
    shrinks = size[0] * size[1] < frame.shape[0] * frame.shape[1]
    method = cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC
    return cv2.resize(np.ascontiguousarray(frame), size[::-1], interpolation=method)


def video_frames(path: Path, stride: int = 1, decoder: Decoder = "pyav") -> KeptFrames:
    """Every `stride`-th frame, as a player shows it."""
    return (_pyav_frames if decoder == "pyav" else _decord_frames)(path, stride)


def in_blocks(frames: Iterator[np.ndarray], size: tuple[int, int] | None) -> Iterator[np.ndarray]:
    """Blocks (n, H, W, 3) of whole frames squeezed to `size`, by default the first frame's."""
    for first in frames:
        size = size or (first.shape[0], first.shape[1])
        others = islice(frames, BLOCK_BYTES // (3 * size[0] * size[1]))
        yield np.stack([resized(first, size), *(resized(frame, size) for frame in others)])
