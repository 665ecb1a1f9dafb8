"""Videos and charts as data URIs."""

import base64
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence

import cv2
import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from worldloom.data.store.video_files import write_video
from worldloom.evaluation.intervals import Estimate

PANEL_HEIGHT = 192
TRAIL_FRAMES = 24
PALETTE = (255 * matplotlib.colormaps["tab10"](range(10))[:, :3]).astype(np.uint8)


def _uri(kind: str, content: io.BytesIO) -> str:
    return f"data:{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


def tinted(frames: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Frames (T, H, W, 3) with a colour over each label (T, H, W)."""
    return (0.4 * frames + 0.6 * PALETTE[labels % len(PALETTE)]).astype(np.uint8)


def side_by_side(videos: Sequence[np.ndarray], fps: float, height: int = PANEL_HEIGHT) -> str:
    """One MP4 of videos (T, H, W, 3) of the same length."""

    def panel(video: np.ndarray) -> np.ndarray:
        width = 2 * max(1, round(height * video.shape[2] / video.shape[1] / 2))
        resized = np.stack([cv2.resize(frame, (width, height)) for frame in video])
        return np.pad(resized, ((0, 0), (0, 0), (0, 2), (0, 0)), constant_values=255)

    content = io.BytesIO()
    write_video(content, np.concatenate([panel(video) for video in videos], 2), fps, crf=23)
    return _uri("video/mp4", content)


def grid_picture(frames: np.ndarray) -> str:
    """One PNG of frames (rows, columns, H, W, 3)."""
    spaced = np.pad(frames, ((0, 0), (0, 0), (0, 1), (0, 1), (0, 0)), constant_values=255)
    picture = np.concatenate(np.concatenate(spaced, 1), 1)
    zoom = max(1, 128 // frames.shape[2])
    encoded = cv2.imencode(".png", picture.repeat(zoom, 0).repeat(zoom, 1)[..., ::-1])[1]
    return _uri("image/png", io.BytesIO(encoded.tobytes()))


def with_tracks(frames: Iterable[np.ndarray], tracks: np.ndarray) -> Iterator[np.ndarray]:
    """Frames (H, W, 3), enlarged if small, with a trail behind each point of tracks (T, N, 2).

    A point that is not visible is NaN.
    """
    for time, frame in enumerate(frames):
        zoom = max(1, round(PANEL_HEIGHT / len(frame)))
        thickness = max(1, len(frame) // 240)
        image = cv2.resize(frame, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
        for index in np.flatnonzero(np.isfinite(tracks[time, :, 0])):
            trail = tracks[max(0, time - TRAIL_FRAMES) : time + 1, index]
            trail = np.rint((trail[np.isfinite(trail[:, 0])] + 0.5) * zoom - 0.5).astype(np.int32)
            colour = PALETTE[index % len(PALETTE)].tolist()
            cv2.polylines(image, [trail], False, colour, thickness, cv2.LINE_AA)
            cv2.circle(image, trail[-1].tolist(), 2 * thickness, colour, -1, cv2.LINE_AA)
        yield image


def _chart(x_label: str, y_label: str) -> Axes:
    axes = Figure((6, 3.6), layout="constrained").subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _finished(axes: Axes) -> str:
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False)
    content = io.BytesIO()
    figure = axes.get_figure(root=True)
    assert figure
    with matplotlib.rc_context({"svg.hashsalt": "worldloom"}):  # the same bytes on every run
        figure.savefig(content, format="svg", metadata={"Date": None, "Creator": None})
    return _uri("image/svg+xml", content)


def scatter_chart(groups: Mapping[str, np.ndarray], x_label: str, y_label: str) -> str:
    """Named groups of points, each (n, 2)."""
    axes = _chart(x_label, y_label)
    for name, points in groups.items():
        axes.scatter(points[:, 0], points[:, 1], s=12, alpha=0.6, label=name)
    return _finished(axes)


def line_chart(lines: Mapping[str, Mapping[int, Estimate]], x_label: str, y_label: str) -> str:
    """Named curves, each with its interval as a band."""
    axes = _chart(x_label, y_label)
    for name, points in lines.items():
        value, low, high = np.array([[p.value, p.low, p.high] for p in points.values()], float).T
        (line,) = axes.plot(list(points), value, marker="o", markersize=3, label=name)
        axes.fill_between(list(points), low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    axes.locator_params(axis="x", integer=True)
    return _finished(axes)
