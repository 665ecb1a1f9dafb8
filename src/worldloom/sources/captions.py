"""Captions from the values in which data sets keep them."""

from collections.abc import Iterable
from itertools import groupby

from worldloom.sources.recordings import Segment

NOT_CAPTIONS = {"valid", "invalid", "none", "null", "nan"}
MAX_DEPTH = 8  # of lists within lists


def as_caption(value: object, depth: int = 0) -> str:
    """Text as it is, and a list's texts joined. Anything else is no caption."""
    if isinstance(value, list | tuple) and depth < MAX_DEPTH:
        texts = (as_caption(item, depth + 1) for item in value)
        return "; ".join(dict.fromkeys(filter(None, texts)))
    text = value.decode(errors="replace") if isinstance(value, bytes) else value
    is_caption = isinstance(text, str) and text.strip().lower() not in NOT_CAPTIONS
    return str(text).strip() if is_caption else ""


def runs_of(by_frame: Iterable[str], fps: float) -> tuple[Segment, ...]:
    """A segment for each run of frames with one caption."""
    segments = []
    start = 0
    for caption, run in groupby(by_frame):
        stop = start + len(list(run))
        if caption:
            segments.append(Segment(caption, start / fps, stop / fps))
        start = stop
    return tuple(segments)
