"""What a video file says of itself, read without decoding a frame."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import MAX_SIDE
from worldloom.sources.containers import stated_bytes
from worldloom.sources.folders import require_file

MAX_FRAMES = 2_000_000  # nine hours at 60 frames a second
MILLISECONDS = 1000  # a recording of variable rate gives its clock as its rate
COVER_ART = Disposition.attached_pic | Disposition.timed_thumbnails


@dataclass(frozen=True)
class VideoInfo:
    """`seconds` is None where the header does not say."""

    fps: float
    seconds: float | None


def unreadable(path: Path, cause: object) -> WorldloomError:
    return WorldloomError(
        f"{path}: cannot be decoded; it is truncated, damaged or not a video ({cause})"
    )


def _too_long(path: Path) -> WorldloomError:
    return WorldloomError(f"{path}: is past the limit of {MAX_FRAMES} frames")


@contextmanager
def open_video(path: Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    """The file, and its first stream of pictures that is not cover art."""
    try:
        require_file(path)
        # An absolute path keeps FFmpeg from reading a name such as "take:1.mp4" as a protocol.
        with av.open(path.absolute(), metadata_errors="replace") as container:
            streams = [s for s in container.streams.video if not s.disposition & COVER_ART]
            if not streams:
                raise WorldloomError(f"{path}: has no video stream")
            if streams[0].codec_context is None:
                raise unreadable(path, "unknown codec")
            yield container, streams[0]
    except av.FFmpegError as error:
        raise unreadable(path, error.strerror) from None
    except OSError as error:
        raise WorldloomError(f"{path}: {error.strerror}") from None


def probe(path: Path) -> VideoInfo:
    """Read the header, and refuse a file that is no video, is cut short or is past the limits."""
    with open_video(path) as (container, stream):
        if max(stream.width, stream.height) > MAX_SIDE:
            raise WorldloomError(
                f"{path}: {stream.height}x{stream.width} is past the limit of {MAX_SIDE} pixels a "
                "side"
            )
        seconds = container.duration / av.time_base if container.duration else None
        fps = float(stream.average_rate or stream.guessed_rate or 25)
        if (stream.frames or (fps < MILLISECONDS and fps * (seconds or 0))) > MAX_FRAMES:
            raise _too_long(path)
        stated = stated_bytes(path, container.format.name)
        if (size := path.stat().st_size) < stated:
            raise unreadable(path, f"it has {size} of the {stated} bytes that its header states")
        return VideoInfo(fps, seconds)


def whole_packets(
    path: Path, container: InputContainer, stream: av.VideoStream
) -> Iterator[av.Packet]:
    """The stream's packets from its start, and an error if they stop before the header says."""
    info = probe(path)
    count = 0
    end = 0.0  # of any stream, since the sound may outlast the picture
    for packet in container.demux():
        if packet.pts is not None and packet.time_base is not None:
            end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.stream.index != stream.index:
            continue
        if packet.is_corrupt:
            raise unreadable(path, f"it breaks off near frame {count}")
        count += packet.size > 0
        if count > MAX_FRAMES:
            raise _too_long(path)
        yield packet
    # Trimming also leaves fewer frames than the header counts, so it is missing time that tells.
    uncounted = count < stream.frames or not stream.frames
    if count == 0 or (uncounted and end < (info.seconds or 0) - 1.5 / info.fps):
        raise unreadable(path, f"it ends after {count} frames, before its header says")


def frame_times(path: Path) -> np.ndarray:
    """The second (T,) at which each frame is shown, less those that an edit list leaves out."""
    with open_video(path) as (container, stream):
        ticks = [
            packet.pts if packet.pts is not None else packet.dts or 0
            for packet in whole_packets(path, container, stream)
            if packet.size and not packet.is_discard
        ]
        return (np.sort(ticks) - (stream.start_time or 0)) * float(stream.time_base or 1)
