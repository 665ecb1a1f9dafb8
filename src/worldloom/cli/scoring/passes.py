"""One reading of a video: its tracks, and its pixel scores against the reference."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from worldloom.cli.scoring.episodes import Episode
from worldloom.cli.scoring.footage import Footage
from worldloom.cli.scoring.foregrounds import Foreground
from worldloom.cli.scoring.timing import nearest
from worldloom.cli.scoring.trackers import Tracker
from worldloom.motion.charged_fdce import last_seen
from worldloom.stats.image_scores import decibels, frame_ssim, squared_error
from worldloom.store.video_files import write_video

NOISE_CRF = 30
NOISE_FPS = 24  # what a CRF discards depends on the rate, so one is fixed


@dataclass(frozen=True)
class Followed:
    """A clip's `tracks` (T, N, 2), with NaN where hidden, and its predicted frames' scores."""

    tracks: np.ndarray
    psnr: float
    ssim: float


class _PixelScores:
    def __init__(self, with_ssim: bool = True) -> None:
        self.with_ssim = with_ssim
        self.errors: list[float] = []
        self.similarities: list[float] = []

    def add(self, frame: np.ndarray, true: np.ndarray) -> None:
        self.errors.append(squared_error(frame, true))
        self.similarities.append(frame_ssim(frame, true) if self.with_ssim else np.nan)

    def beside(self, tracks: np.ndarray) -> Followed:
        psnr = decibels(np.mean(self.errors, keepdims=True)).item()
        return Followed(tracks, psnr, float(np.mean(self.similarities)))


def _against_last_given(
    frames: Iterator[np.ndarray], given: int, scores: _PixelScores
) -> Iterator[np.ndarray]:
    for time, frame in enumerate(frames):
        if time < given:
            last = frame
        else:
            scores.add(last, frame)
        yield frame


def _against_truth(
    frames: Iterable[np.ndarray], truth: Iterable[np.ndarray], given: int, scores: _PixelScores
) -> Iterator[np.ndarray]:
    for time, (padded, true) in enumerate(zip(frames, truth, strict=True)):
        frame = padded[: true.shape[0], : true.shape[1]]  # H.264 pads an odd side
        if time >= given:
            scores.add(frame, true)
        yield frame


def _at_times(tracks: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Tracks through the frames nearest to `times`, carried on to those times themselves."""
    shown = np.where(nearest(times) < 0, times, nearest(times))
    speeds = np.gradient(tracks, axis=0) / np.maximum(np.gradient(shown), 0.5)[:, None, None]
    return (tracks + np.nan_to_num(speeds) * (times - shown)[:, None, None]).astype(np.float32)


def reference_pass(
    episode: Episode, foregrounds: list[Foreground], tracker: Tracker
) -> list[Followed]:
    """The reference's tracks, with the pixel scores of a frozen frame."""
    found = []
    windows = episode.reference.windows(episode.starts)
    for start, frames, foreground in zip(episode.starts, windows, foregrounds, strict=True):
        scores = _PixelScores()
        tracks = tracker(_against_last_given(frames, episode.given(start), scores), foreground)
        found.append(scores.beside(tracks.seen(reference=True)))
    return found


def model_pass(
    episode: Episode,
    video: Footage,
    foregrounds: list[Foreground],
    tracker: Tracker,
    with_ssim: bool = True,
) -> list[Followed]:
    found = []
    windows = (side.windows(episode.starts) for side in (video, episode.reference))
    for start, foreground, frames, truth in zip(episode.starts, foregrounds, *windows, strict=True):
        scores = _PixelScores(with_ssim)
        paired = _against_truth(frames, truth, episode.given(start), scores)
        tracks = tracker(paired, foreground).seen()
        if times := video.times[start : start + episode.clip_length]:
            tracks = _at_times(tracks, np.array(times))
        found.append(scores.beside(tracks))
    return found


def noise_pass(episode: Episode, foregrounds: list[Foreground], tracker: Tracker) -> list[Followed]:
    """Of a compressed copy of the reference, whose motion is the same."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Footage(Path(folder, "copy.mp4"))
        write_video(copy.path, episode.reference.frames(), NOISE_FPS, NOISE_CRF)
        return model_pass(episode, copy, foregrounds, tracker, with_ssim=False)


def frozen(reference: Followed, given: int) -> Followed:
    """A video that stops at the last of the `given` frames."""
    times = np.minimum(np.arange(len(reference.tracks)), given - 1)
    return replace(reference, tracks=last_seen(reference.tracks)[times])
