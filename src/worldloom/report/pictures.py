"""Videos and charts as data URIs."""

import base64
import io
from collections.abc import Mapping, Sequence

import cv2
import matplotlib
import numpy as np
from matplotlib.figure import Figure

from worldloom.stats.bootstrap import Estimate
from worldloom.store.video_files import write_video

PANEL_HEIGHT = 168
PALETTE = (255 * matplotlib.colormaps["tab10"](range(10))[:, :3]).astype(np.uint8)


def _uri(kind: str, content: io.BytesIO) -> str:
    return f"data:{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


def tinted(frames: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Frames (T, H, W, 3) with a colour over each label (T, H, W)."""
    return (0.4 * frames + 0.6 * PALETTE[labels % len(PALETTE)]).astype(np.uint8)


def side_by_side(videos: Sequence[np.ndarray], fps: float) -> str:
    """One MP4 of videos (T, H, W, 3) of the same length."""

    def panel(video: np.ndarray) -> np.ndarray:
        width = 2 * max(1, round(PANEL_HEIGHT * video.shape[2] / video.shape[1] / 2))
        resized = np.stack([cv2.resize(frame, (width, PANEL_HEIGHT)) for frame in video])
        return np.pad(resized, ((0, 0), (0, 0), (0, 2), (0, 0)), constant_values=255)

    content = io.BytesIO()
    write_video(content, np.concatenate([panel(video) for video in videos], 2), fps, crf=23)
    return _uri("video/mp4", content)


def line_chart(lines: Mapping[str, Mapping[int, Estimate]], x_label: str, y_label: str) -> str:
    """Named curves, each with its interval as a band."""
    figure = Figure((6, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, points in lines.items():
        value, low, high = np.array([[p.value, p.low, p.high] for p in points.values()], float).T
        (line,) = axes.plot(list(points), value, marker="o", markersize=3, label=name)
        axes.fill_between(list(points), low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    axes.set(xlabel=x_label, ylabel=y_label, ylim=(0, None))
    axes.locator_params(axis="x", integer=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    content = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "worldloom"}):  # the same bytes on every run
        figure.savefig(content, format="svg", metadata={"Date": None, "Creator": None})
    return _uri("image/svg+xml", content)
