"""One reading of a video: its tracks, and its pixel scores against the reference."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from worldloom.cli.scoring.episodes import Episode
from worldloom.cli.scoring.footage import Footage
from worldloom.cli.scoring.foregrounds import Foreground
from worldloom.cli.scoring.trackers import Tracker
from worldloom.stats.image_scores import decibels, frame_ssim, squared_error
from worldloom.store.video_files import write_video

NOISE_CRF = 30
NOISE_FPS = 24  # what a CRF discards depends on the rate, so one is fixed


@dataclass(frozen=True)
class Followed:
    """A clip's `tracks` (T, N, 2), with NaN where hidden, and its scores after the first frame."""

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


def _against_first(frames: Iterator[np.ndarray], scores: _PixelScores) -> Iterator[np.ndarray]:
    yield (first := next(frames))
    for frame in frames:
        scores.add(first, frame)
        yield frame


def _against_truth(
    frames: Iterable[np.ndarray], truth: Iterable[np.ndarray], scores: _PixelScores
) -> Iterator[np.ndarray]:
    for time, (padded, true) in enumerate(zip(frames, truth, strict=True)):
        frame = padded[: true.shape[0], : true.shape[1]]  # H.264 pads an odd side
        if time:
            scores.add(frame, true)
        yield frame


def reference_pass(
    episode: Episode, foregrounds: list[Foreground], tracker: Tracker
) -> list[Followed]:
    """The reference's tracks, with the pixel scores of a frozen frame."""
    found = []
    windows = episode.reference.windows(episode.clip_length, len(foregrounds))
    for frames, foreground in zip(windows, foregrounds, strict=True):
        scores = _PixelScores()
        tracks = tracker(_against_first(frames, scores), foreground)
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
    windows = (
        side.windows(episode.clip_length, len(foregrounds)) for side in (video, episode.reference)
    )
    for foreground, frames, truth in zip(foregrounds, *windows, strict=True):
        scores = _PixelScores(with_ssim)
        tracks = tracker(_against_truth(frames, truth, scores), foreground)
        found.append(scores.beside(tracks.seen()))
    return found


def noise_pass(episode: Episode, foregrounds: list[Foreground], tracker: Tracker) -> list[Followed]:
    """Of a compressed copy of the reference, whose motion is the same."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Footage(Path(folder, "copy.mp4"))
        write_video(copy.path, episode.reference.frames(), NOISE_FPS, NOISE_CRF)
        return model_pass(episode, copy, foregrounds, tracker, with_ssim=False)


def frozen(reference: Followed) -> Followed:
    return replace(reference, tracks=reference.tracks[:1].repeat(len(reference.tracks), 0))
