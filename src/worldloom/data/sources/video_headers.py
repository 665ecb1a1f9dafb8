"""What a video file says of itself: its header, its packets and its container's length.

FFmpeg plays what is left of a cut file, and shortens the duration that it reports to fit.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from worldloom.data.sources.animations import is_animated_webp, webp_frames
from worldloom.data.sources.folders import require_file
from worldloom.data.sources.timelines import Timeline, even_rate, shown_frames
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import MAX_SIDE

MATROSKA_SEGMENT = bytes.fromhex("18538067")
ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
HEAD_BYTES = 1 << 16
MAX_BOXES = 1_000_000

MAX_FRAMES = 2_000_000  # nine hours at 60 frames a second
MILLISECONDS = 1000  # a recording of variable rate gives its clock as its rate
COVER_ART = Disposition.attached_pic | Disposition.timed_thumbnails
# Repeats may make a video this many frames long, or this many times its stored frames.
MAX_REPEATED, MAX_GROWTH = 10_000, 30
# A pause of over this many seconds, and of 100 usual steps, is a leap of the clock. An MPEG
# stream's clock leaps wherever two were joined.
LEAP, MPEG_LEAP = 3600, 10
SAMPLED_PACKETS = 64


def _mp4(file: BinaryIO) -> int:
    """Cameras add data of their own after the last box, so only the boxes of media count."""
    stated = start = 0
    for _ in range(MAX_BOXES):
        file.seek(start)
        header = file.read(16)
        size = int.from_bytes(header[:4])
        size = int.from_bytes(header[8:]) if size == 1 else size
        if len(header) < 8 or not 8 <= size < 2**62:
            break
        start += size
        if header[4:8] in (b"mdat", b"moov", b"moof"):
            stated = start
    return stated


def _avi(file: BinaryIO) -> int:
    """Past a gigabyte, more RIFF chunks follow the first. A stream leaves its size all ones."""
    stated = 0
    while (header := file.read(8))[:4] == b"RIFF" and header[4:] != b"\xff" * 4:
        stated += 8 + int.from_bytes(header[4:], "little")
        file.seek(stated)
    return stated


def _matroska(file: BinaryIO) -> int:
    """The size's leading zeros give its own width. A live recording leaves it all ones."""
    head = file.read(HEAD_BYTES)
    start = head.find(MATROSKA_SEGMENT) + 4
    width = 9 - head[start].bit_length()
    ones = (1 << 7 * width) - 1
    size = int.from_bytes(head[start : start + width]) & ones
    return 0 if size == ones else start + width + size


def _asf(file: BinaryIO) -> int:
    """A broadcast has a flag that voids its size."""
    properties = file.read(HEAD_BYTES).partition(ASF_FILE_PROPERTIES)[2]
    is_broadcast = int.from_bytes(properties[72:73]) & 1
    return 0 if is_broadcast else int.from_bytes(properties[24:32], "little")


def stated_bytes(path: Path, container: str) -> int:
    """For FFmpeg's name of the container. 0 where the file does not say."""
    readers = {"mov": _mp4, "avi": _avi, "matroska": _matroska, "asf": _asf}
    reader = readers.get(container.partition(",")[0])
    with path.open("rb") as file:
        return reader(file) if reader else 0


@dataclass(frozen=True)
class Header:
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


def _header(path: Path, container: InputContainer, stream: av.VideoStream) -> Header:
    if max(stream.width, stream.height) > MAX_SIDE:
        raise WorldloomError(
            f"{path}: {stream.height}x{stream.width} is past the limit of {MAX_SIDE} pixels a side"
        )
    seconds = container.duration / av.time_base if container.duration else None
    fps = float(stream.average_rate or stream.guessed_rate or 25)
    if (stream.frames or (fps < MILLISECONDS and fps * (seconds or 0))) > MAX_FRAMES:
        raise _too_long(path)
    stated = stated_bytes(path, container.format.name)
    if (size := path.stat().st_size) < stated:
        raise unreadable(path, f"it has {size} of the {stated} bytes that its header states")
    return Header(fps, seconds)


def require_video(path: Path) -> None:
    """Refuse, by its header alone, a file that is no video, is cut short or is past the limits."""
    with open_video(path) as (container, stream):
        _header(path, container, stream)


def whole_packets(
    path: Path, container: InputContainer, stream: av.VideoStream
) -> Iterator[av.Packet]:
    """The stream's packets from its start, and an error if they stop before the header says."""
    info = _header(path, container, stream)
    count = 0
    end = 0.0  # of any stream, since the sound may outlast the picture
    ticks = {each.index: float(each.time_base or 0) for each in container.streams}
    for packet in container.demux():
        if packet.pts is not None:
            end = max(end, (packet.pts + (packet.duration or 0)) * ticks[packet.stream.index])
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


def decoded(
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


def _stamps(
    stream: av.VideoStream, items: Iterable[av.Packet | av.VideoFrame]
) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's time and duration (N,) in seconds, in the order shown. An unknown one is NaN."""
    rows = np.array([(item.pts, item.dts, item.duration) for item in items], float).reshape(-1, 3)
    shown, decoded_at, durations = rows.T
    ticks = decoded_at if np.isnan(shown).any() and not np.isnan(decoded_at).any() else shown
    restarts = np.cumsum(np.diff(decoded_at, prepend=np.nan) < 0)
    order = np.lexsort((ticks, restarts))
    tick = float(stream.time_base or 1)
    return (ticks[order] - (stream.start_time or 0)) * tick, durations[order] * tick


def _placed(
    path: Path, stamps: np.ndarray, durations: np.ndarray, stated: float, container: str
) -> Timeline:
    gaps = np.diff(stamps)
    if not gaps.size or np.isnan(gaps).any() or not (gaps > 0).any():
        return Timeline(stated, stamps)
    usual = float(np.quantile(gaps[gaps > 0], 0.5, method="lower"))
    is_animation = container in ("gif", "apng", "webp")
    # Many writers give every frame one duration, whatever the gaps are.
    is_timed = is_animation or np.median(np.abs(durations[:-1] - gaps)) < usual / 4
    if is_timed and durations[-1] > (0 if is_animation else 2.5 * usual):
        gaps = np.append(gaps, durations[-1])
    limit = max(100 * usual, MPEG_LEAP if container in ("mpegts", "mpeg") else LEAP)
    leaps = (gaps < 0) | (gaps > limit)
    gaps[leaps] = usual
    fps, is_constant = even_rate(gaps, stated, is_animation)
    if is_constant:
        return Timeline(fps, stamps, jumps=int(leaps.sum()))
    if container == "mpeg":  # a program stream stamps only some frames, and FFmpeg guesses the rest
        return Timeline(stated, stamps)
    times = np.append(0, gaps.cumsum())
    if times[-1] * fps > min(MAX_FRAMES, max(MAX_REPEATED, MAX_GROWTH * len(stamps))):
        raise WorldloomError(
            f"{path}: its {len(stamps)} frames last {times[-1]:.0f} s, with a pause of "
            f"{gaps.max():.0f} s at {times[gaps.argmax()]:.2f} s, and would be repeated to "
            f"{times[-1] * fps:.0f} frames. Convert it with FFmpeg: `-vf fps=RATE` keeps the "
            "pauses, and `-vf setpts=N/RATE/TB -r RATE` drops them."
        )
    shown = shown_frames(times[: len(stamps)], times[-1], fps)
    return Timeline(fps, stamps, shown, int(leaps.sum()))


def _is_a_frame_a_packet(path: Path) -> bool:
    """Not so where a packet is one field of a frame, is hidden, or precedes the first key frame."""
    with open_video(path) as (container, stream):
        packets = list(islice((p for p in container.demux(stream) if p.size), SAMPLED_PACKETS))
        frames = sum(1 for _ in decoded(path, stream, [*packets, av.Packet()]))
        return frames == sum(not packet.is_discard for packet in packets)


@lru_cache(16)  # many clips share a file
def _timeline(path: Path, state: tuple[int, ...]) -> Timeline:
    if is_animated_webp(path):
        delays = np.array([seconds for _, seconds in webp_frames(path)])
        return _placed(path, delays.cumsum() - delays, delays, 1 / delays[0], "webp")
    with open_video(path) as (container, stream):
        stated = _header(path, container, stream).fps
        kind, guessed = container.format.name, float(stream.guessed_rate or stated)
        packets = (p for p in whole_packets(path, container, stream) if p.size and not p.is_discard)
        stamps = _stamps(stream, packets)
    timeline = _placed(path, *stamps, stated, kind)
    if timeline.shown is None and timeline.fps == stated:
        return timeline
    if not _is_a_frame_a_packet(path):
        with open_video(path) as (container, stream):
            stamps = _stamps(stream, decoded(path, stream, container.demux(stream)))
    return _placed(path, *stamps, guessed, kind)  # the header's rate is only a mean


def probe(path: Path) -> Timeline:
    """The video's rate and length, from its timestamps. An edit list's hidden frames have none."""
    require_file(path)
    found = path.stat()
    return _timeline(path, (found.st_ino, found.st_size, found.st_ctime_ns))
