"""Writing frames as an ordinary MP4 file."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import IO

import av
import numpy as np


def write_video(
    target: Path | IO[bytes],
    frames: Iterable[np.ndarray],
    fps: float,
    crf: int = 16,
    comment: str = "",
) -> None:
    """Encode RGB frames (H, W, 3) uint8 as H.264. An odd side is padded, as the codec needs."""
    if isinstance(target, Path):
        target.parent.mkdir(parents=True, exist_ok=True)
    with av.open(target, "w", format="mp4") as container:
        if comment:
            container.metadata["comment"] = comment
        # The same bytes on every run: more threads vary them, as does mbtree with AVX-512.
        options = {"crf": str(crf), "preset": "veryfast", "threads": "1", "mbtree": "0"}
        stream = container.add_stream("libx264", Fraction(fps).limit_denominator(1001), options)
        assert isinstance(stream, av.VideoStream)
        stream.pix_fmt = "yuv420p"
        to_yuv = av.video.reformatter.VideoReformatter()
        for index, frame in enumerate(frames):
            frame = np.pad(frame, ((0, len(frame) % 2), (0, frame.shape[1] % 2), (0, 0)), "edge")
            if index == 0:
                stream.height, stream.width = frame.shape[:2]
            picture = av.VideoFrame.from_ndarray(frame, format="rgb24")
            container.mux(stream.encode(to_yuv.reformat(picture, format="yuv420p", threads=1)))
        container.mux(stream.encode())
