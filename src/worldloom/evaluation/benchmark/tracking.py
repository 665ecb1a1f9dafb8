"""From episodes to tracked clips: masks first, and then one reading of every video."""

import hashlib
import json
import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed

from worldloom.data.sources.arrays import read_npz
from worldloom.data.store.video_files import write_video
from worldloom.evaluation.benchmark.episodes import Episode
from worldloom.evaluation.benchmark.footage import Footage
from worldloom.evaluation.benchmark.foregrounds import (
    Foreground,
    GivenMasks,
    own_foregrounds,
    reference_foregrounds,
)
from worldloom.evaluation.benchmark.timing import nearest
from worldloom.evaluation.fdce.reference import reference_tracks
from worldloom.evaluation.fdce.sam2_config import SegmenterConfig
from worldloom.evaluation.fdce.score import last_seen
from worldloom.evaluation.fdce.tracker import Tracks, track
from worldloom.evaluation.measures import decibels, frame_ssim, squared_error
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.imports import module_hashes
from worldloom.pipeline.plugins import OwnClass, shape_of
from worldloom.pipeline.progress import progress

PROTOCOL = (
    "A tracker is made as Name(). Its track(frames, points) takes frames (T, H, W, 3) uint8 and "
    "points (N, 2) as x and y, and returns (T, N, 2) with NaN where a point is hidden."
)

NOISE_CRF = 30
NOISE_FPS = 24  # what a CRF discards depends on the rate, so one is fixed

Record = TypeVar("Record")
# All that makes what is kept is imported by this module.
MAKER = "worldloom.evaluation.benchmark.tracking"

# Threads share Python's lock, and processes take a second to start. They pay from this many frames.
PROCESSES_FROM = 2000
HELD_BYTES = 48 << 20

Part = str | int  # a pass that the cache keeps, or a model's number


class Tracker:
    """`name` is a user's `module:Name`, or None for the built-in one."""

    def __init__(self, name: str | None) -> None:
        self.name = name
        if name:
            self.own = OwnClass.named(name, PROTOCOL)
            self.own.require_method("track", "frames", "points")
            self.model = self.own.make({}, {})

    def __call__(self, frames: Iterator[np.ndarray], foreground: Foreground) -> Tracks:
        seeds = foreground.seeds
        if not self.name or not len(seeds):
            return track(frames, seeds, foreground.mask())
        video = np.stack(list(frames))
        with self.own.trying("track(frames, points)"):
            found = self.model.track(video, seeds.copy())
            points = np.array(found.tolist() if hasattr(found, "tolist") else found, np.float32)
        if points.shape != (len(video), *seeds.shape):
            raise self.own.refusal(
                f"returns {shape_of(found)} for {len(video)} frames and {len(seeds)} points"
            )
        points[0] = np.where(np.isfinite(points[0]).all(1, keepdims=True), points[0], seeds)
        visible = np.isfinite(points.sum(2))
        return Tracks(points, visible, visible)


@dataclass(frozen=True)
class Tracked:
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

    def beside(self, tracks: np.ndarray) -> Tracked:
        psnr = decibels(np.mean(self.errors, keepdims=True)).item()
        return Tracked(tracks, psnr, float(np.mean(self.similarities)))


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


def track_reference(
    episode: Episode, foregrounds: list[Foreground], tracker: Tracker
) -> list[Tracked]:
    """The reference's tracks, with the pixel scores of a frozen frame."""
    found = []
    windows = episode.reference.windows(episode.starts)
    for start, frames, foreground in zip(episode.starts, windows, foregrounds, strict=True):
        scores = _PixelScores()
        scored = _against_last_given(frames, episode.given(start), scores)
        found.append(
            scores.beside(reference_tracks(partial(tracker, foreground=foreground), scored))
        )
    return found


def track_generated(
    episode: Episode,
    video: Footage,
    foregrounds: list[Foreground],
    tracker: Tracker,
    with_ssim: bool = True,
) -> list[Tracked]:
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


def track_compressed(
    episode: Episode, foregrounds: list[Foreground], tracker: Tracker
) -> list[Tracked]:
    """Of a compressed copy of the reference, whose motion is the same."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Footage(Path(folder, "copy.mp4"))
        write_video(copy.path, episode.reference.frames(), NOISE_FPS, NOISE_CRF)
        return track_generated(episode, copy, foregrounds, tracker, with_ssim=False)


def frozen(reference: Tracked, given: int) -> Tracked:
    """A video that stops at the last of the `given` frames."""
    times = np.minimum(np.arange(len(reference.tracks)), given - 1)
    return replace(reference, tracks=last_seen(reference.tracks)[times])


class ReferenceCache:
    """Lists of dataclasses, under a hash of all that they depend on. No `folder` keeps nothing."""

    def __init__(
        self, folder: Path | None, segmenter: SegmenterConfig, tracker: str | None
    ) -> None:
        self.folder = folder
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
            code = module_hashes([MAKER, *([tracker.partition(":")[0]] if tracker else [])])
            self.method = json.dumps([segmenter.model_dump(), tracker, code], sort_keys=True)

    def key(self, episode: Episode, given: GivenMasks) -> str:
        if not self.folder:
            return ""
        video = episode.reference
        clips = (video.checksum(), video.crop, video.size, video.times, episode.clip_length)
        digest = hashlib.sha256(f"{self.method} {clips} {episode.context}".encode())
        for start in episode.starts:
            mask = given.of(episode, start)
            digest.update(b"automatic" if mask is None else np.packbits(mask).tobytes())
        return digest.hexdigest()[:32]

    def read(self, key: str, part: str, kind: type[Record], count: int) -> list[Record] | None:
        """None if it is not there, or is damaged."""
        names = [field.name for field in fields(kind)]  # type: ignore[arg-type]
        if self.folder:
            with suppress(WorldloomError, OSError, KeyError):
                keys = [f"{index}/{name}" for index in range(count) for name in names]
                arrays = read_npz(self.folder / f"{key}-{part}.npz", keys)
                rows = ([arrays[f"{index}/{name}"] for name in names] for index in range(count))
                return [kind(*(a if a.ndim else a.item() for a in row)) for row in rows]
        return None

    def write(self, key: str, part: str, records: Sequence[Any]) -> None:
        if self.folder:
            arrays = {
                f"{index}/{name}": value
                for index, record in enumerate(records)
                for name, value in vars(record).items()
            }
            np.savez(self.folder / f"{key}-{part}.npz", **arrays)


KEPT = {"tracks": track_reference, "noise": track_compressed}


@dataclass(frozen=True)
class Clip:
    """`own` says of each model whether it has seeds of its own."""

    episode: Episode
    start: int
    foreground: Foreground
    reference: Tracked
    noise: Tracked
    models: list[Tracked]
    own: list[bool]

    @property
    def name(self) -> str:
        return self.episode.name + self.episode.suffix(self.start)


class _Work:
    """An episode's foregrounds, and its videos that are tracked or still to track."""

    def __init__(
        self, episode: Episode, given: GivenMasks, segmenter: SegmenterConfig, cache: ReferenceCache
    ) -> None:
        self.episode = episode
        self.cache = cache
        self.key = cache.key(episode, given)
        count = len(episode.starts)
        self.shared = cache.read(self.key, "masks", Foreground, count) or []
        if not self.shared:
            self.shared = reference_foregrounds(episode, given, segmenter)
            cache.write(self.key, "masks", self.shared)
        self.own = [
            own_foregrounds(episode, video, self.shared, segmenter) for video in episode.generated
        ]
        kept = {part: cache.read(self.key, part, Tracked, count) for part in KEPT}
        self.done: dict[Part, list[Tracked]] = {k: v for k, v in kept.items() if v}

    def parts_left(self) -> list[Part]:
        return [part for part in (*KEPT, *range(len(self.own))) if part not in self.done]

    def jobs(self, parts: list[Part], tracker: Tracker) -> Iterator[Callable[[], list[Tracked]]]:
        episode = self.episode
        if 3 * episode.length * math.prod(episode.size) <= HELD_BYTES:  # every job reads it
            episode = replace(episode, reference=episode.reference.in_memory())
        for part in parts:
            if isinstance(part, str):
                yield partial(KEPT[part], episode, self.shared, tracker)
            else:
                pairs = zip(self.own[part], self.shared, strict=True)
                foregrounds = [own or shared for own, shared in pairs]
                yield partial(
                    track_generated, episode, episode.generated[part], foregrounds, tracker
                )

    def finish(self, part: Part, tracked: list[Tracked]) -> None:
        self.done[part] = tracked
        if isinstance(part, str):
            self.cache.write(self.key, part, tracked)

    def clips(self) -> Iterator[Clip]:
        for index, start in enumerate(self.episode.starts):
            reference, noise, *models = (
                self.done[part][index] for part in (*KEPT, *range(len(self.own)))
            )
            own = [foregrounds[index] is not None for foregrounds in self.own]
            yield Clip(self.episode, start, self.shared[index], reference, noise, models, own)


def tracked_clips(
    episodes: list[Episode],
    given: GivenMasks,
    segmenter: SegmenterConfig,
    tracker: Tracker,
    cache: ReferenceCache,
) -> list[Clip]:
    works = [
        _Work(episode, given, segmenter, cache) for episode in progress(episodes, "masks", "video")
    ]
    left = {work: work.parts_left() for work in works}
    queued = [(work, part) for work, parts in left.items() for part in parts]
    frames = sum(work.episode.length for work, _ in queued)
    results = Parallel(
        n_jobs=1 if tracker.name else -1,  # a user's model may hold a GPU, or state
        prefer="processes" if frames >= PROCESSES_FROM else "threads",
        return_as="generator",
        batch_size=1,
        max_nbytes=None,
    )(delayed(job)() for work, parts in left.items() for job in work.jobs(parts, tracker))
    for tracked, (work, part) in zip(
        progress(results, "tracking", "video", len(queued)), queued, strict=True
    ):
        work.finish(part, tracked)
    return [clip for work in works for clip in work.clips()]
