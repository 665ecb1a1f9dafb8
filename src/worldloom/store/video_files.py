"""Writing frames as an ordinary MP4 file."""

from fractions import Fraction
from pathlib import Path
from typing import IO

import av
import numpy as np


def write_video(target: Path | IO[bytes], frames: np.ndarray, fps: float, crf: int = 16) -> None:
    """Encode RGB frames (T, H, W, 3) uint8, with H and W even, as H.264."""
    if isinstance(target, Path):
        target.parent.mkdir(parents=True, exist_ok=True)
    with av.open(target, "w", format="mp4") as container:
        # The same bytes on every run: more threads vary them, as does mbtree with AVX-512.
        options = {"crf": str(crf), "preset": "veryfast", "threads": "1", "mbtree": "0"}
        stream = container.add_stream("libx264", Fraction(fps).limit_denominator(1001), options)
        assert isinstance(stream, av.VideoStream)
        stream.height, stream.width = frames.shape[1:3]
        stream.pix_fmt = "yuv420p"
        to_yuv = av.video.reformatter.VideoReformatter()
        for frame in frames:
            picture = av.VideoFrame.from_ndarray(frame, format="rgb24")
            container.mux(stream.encode(to_yuv.reformat(picture, format="yuv420p", threads=1)))
        container.mux(stream.encode())
