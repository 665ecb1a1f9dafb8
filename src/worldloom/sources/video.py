"""Decoding a video file to RGB frames, with PyAV or decord."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import MAX_SIDE, Section
from worldloom.sources.folders import require_file
from worldloom.sources.recordings import VideoSpan

Decoder = Literal["pyav", "decord"]

MAX_FRAMES = 2_000_000  # nine hours at 60 frames a second
BLOCK_BYTES = 16 << 20


class VideoConfig(Section):
    decoder: Decoder


@dataclass(frozen=True)
class VideoInfo:
    """What a file's header says. `frames` is 0 and `seconds` is None where it does not say."""

    fps: float
    frames: int
    seconds: float | None


def _unreadable(path: Path, cause: object) -> WorldloomError:
    return WorldloomError(f"{path}: cannot be decoded; it is truncated or not a video ({cause})")


def probe(path: Path) -> VideoInfo:
    """Read the header, and refuse a file that is no video or is past the limits."""
    try:
        require_file(path)
        # An absolute path keeps FFmpeg from reading a name such as "take:1.mp4" as a protocol.
        with av.open(path.absolute(), metadata_errors="replace") as container:
            if not container.streams.video:
                raise WorldloomError(f"{path}: has no video stream")
            stream = container.streams.video[0]
            if stream.codec_context is None:
                raise _unreadable(path, "unknown codec")
            if max(stream.width, stream.height) > MAX_SIDE or stream.frames > MAX_FRAMES:
                raise WorldloomError(
                    f"{path}: {stream.frames} frames of {stream.height}x{stream.width} is past the "
                    f"limit of {MAX_FRAMES} frames and {MAX_SIDE} pixels a side"
                )
            seconds = container.duration / av.time_base if container.duration else None
            fps = float(stream.average_rate or stream.guessed_rate or 25)
            return VideoInfo(fps, stream.frames, seconds)
    except av.FFmpegError as error:
        raise _unreadable(path, error.strerror) from None
    except OSError as error:
        raise WorldloomError(f"{path}: {error.strerror}") from None


def _require_whole(path: Path, info: VideoInfo, frames: int, end: float) -> None:
    """Refuse a file whose `frames` stop, at `end` seconds, before its header says they do.

    Trimming also leaves fewer frames than the header counts, so it is missing time that tells.
    """
    uncounted = frames < info.frames or not info.frames
    if frames == 0 or (uncounted and end < (info.seconds or 0) - 1.5 / info.fps):
        raise _unreadable(path, f"it ends after {frames} frames, before its header says")


def _upright(frame: av.VideoFrame, to_rgb: VideoReformatter) -> np.ndarray:
    pixels = to_rgb.reformat(frame, format="rgb24", threads=1).to_ndarray()
    return np.rot90(pixels, round(frame.rotation / 90))


def span_frames(span: VideoSpan, stride: int) -> Iterator[np.ndarray]:
    """Every `stride`-th frame of a span. A frame counts from half its duration before its time."""
    slack = 0.5 / probe(span.path).fps
    to_rgb = VideoReformatter()
    count = 0
    try:
        with av.open(span.path.absolute(), metadata_errors="replace") as container:
            stream = container.streams.video[0]
            origin = stream.start_time or 0
            tick = float(stream.time_base or 1)
            container.seek(origin + int(max(0, span.start - slack) / tick), stream=stream)
            for frame in container.decode(stream):
                seconds = ((frame.pts or 0) - origin) * tick + slack
                if count == span.frames or (span.stop is not None and seconds > span.stop):
                    break
                if seconds > span.start:
                    if count % stride == 0:
                        yield _upright(frame, to_rgb)
                    count += 1
    except av.FFmpegError as error:
        raise _unreadable(span.path, error.strerror) from None
    if count < (span.frames or 1):
        raise WorldloomError(
            f"{span.path}: has {count} frames from {span.start:.2f} s on, where an episode needs "
            f"{span.frames or 'some'}"
        )


def _pyav_frames(path: Path, info: VideoInfo, stride: int) -> Iterator[np.ndarray]:
    to_rgb = VideoReformatter()
    packets = 0
    decoded = 0
    end = 0.0
    try:
        with av.open(path.absolute(), metadata_errors="replace") as container:
            stream = container.streams.video[0]
            for packet in container.demux():
                if packet.pts is not None and packet.time_base is not None:
                    end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
                if packet.stream.index != stream.index:
                    continue
                if packet.is_corrupt:
                    raise _unreadable(path, f"it breaks off near frame {packets}")
                packets += packet.size > 0
                for frame in stream.decode(packet):
                    if decoded % stride == 0:
                        yield _upright(frame, to_rgb)
                    decoded += 1
    except av.FFmpegError as error:
        raise _unreadable(path, error.strerror) from None
    _require_whole(path, info, packets if decoded else 0, end)


def _decord_frames(path: Path, info: VideoInfo, stride: int) -> Iterator[np.ndarray]:
    try:
        import decord
    except ImportError:
        raise WorldloomError(
            "video.decoder is decord, which is not installed. Run `pip install decord`."
        ) from None
    try:
        reader = decord.VideoReader(str(path.absolute()), num_threads=1, fault_tol=0)
        _require_whole(path, info, len(reader), float(reader.get_frame_timestamp(-1)[1]))
        for index in range(len(reader)):
            frame = reader.next()
            if index % stride == 0:
                yield frame.asnumpy()
    except (decord.DECORDError, RuntimeError):
        raise WorldloomError(
            f"{path}: decord cannot decode it. It is truncated, or in a codec that decord lacks, "
            "such as AV1; video.decoder: pyav reads more codecs."
        ) from None


def resized(frame: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    if frame.shape[:2] == size:
        return frame
    shrinks = size[0] * size[1] < frame.shape[0] * frame.shape[1]
    method = cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC
    return cv2.resize(np.ascontiguousarray(frame), size[::-1], interpolation=method)


def video_frames(path: Path, stride: int = 1, decoder: Decoder = "pyav") -> Iterator[np.ndarray]:
    """Every `stride`-th frame (H, W, 3) uint8, upright."""
    return (_pyav_frames if decoder == "pyav" else _decord_frames)(path, probe(path), stride)


def native_size(path: Path) -> tuple[int, int]:
    frame = next(video_frames(path))
    return frame.shape[0], frame.shape[1]


def in_blocks(frames: Iterator[np.ndarray], size: tuple[int, int] | None) -> Iterator[np.ndarray]:
    """Blocks (n, H, W, 3) of whole frames squeezed to `size`, by default the first frame's."""
    for first in frames:
        size = size or (first.shape[0], first.shape[1])
        others = islice(frames, BLOCK_BYTES // (3 * size[0] * size[1]))
        yield np.stack([resized(first, size), *(resized(frame, size) for frame in others)])
