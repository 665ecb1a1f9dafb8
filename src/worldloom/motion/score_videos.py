"""`worldloom fdce`: from two videos, or two folders of them, to a score."""

import json
import re
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from worldloom.motion.fdce import MIN_VISIBLE_SHARE, fdce_or_nan, usable
from worldloom.motion.masks import spread_points
from worldloom.motion.tracker import track
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.progress import progress
from worldloom.sources.folders import find_files, find_videos
from worldloom.sources.video import native_size, probe, video_frames
from worldloom.stats.bootstrap import estimate
from worldloom.stats.image_scores import psnr
from worldloom.store.video_files import write_video

if TYPE_CHECKING:
    from worldloom.motion.sam2 import Sam2

POINTS = 16
# First frames this alike, in decibels, show one scene and share one mask.
SAME_START = 28


@dataclass(frozen=True)
class ClipScore:
    """`fdce` is None, with the reason in `note`, where there is no usable track."""

    name: str
    fdce: float | None
    frames: int
    reference_tracks: int
    generated_tracks: int
    note: str


@dataclass(frozen=True)
class VideoScores:
    clips: list[ClipScore]

    def summary(self) -> dict[str, Any]:
        values = np.array([clip.fdce for clip in self.clips if clip.fdce is not None])
        found: dict[str, float | None] = dict.fromkeys(("fdce", "low", "high", "median"))
        if len(values):
            mean = estimate(values[None])
            found = {
                "fdce": mean.value,
                "low": mean.low,
                "high": mean.high,
                "median": float(np.median(values)),
            }
        return found | {"scored": len(values), "unscored": len(self.clips) - len(values)}

    def as_json(self) -> str:
        return json.dumps(
            self.summary() | {"clips": [asdict(clip) for clip in self.clips]}, indent=2
        )

    def as_text(self) -> str:
        lines = [
            f"{clip.name}: not scored: {clip.note}"
            if clip.fdce is None
            else f"{clip.name}: FDCE {clip.fdce:.2f} px over {clip.frames} frames, from "
            f"{clip.reference_tracks} reference and {clip.generated_tracks} generated tracks"
            for clip in self.clips
        ]
        total = self.summary()
        if total["low"] is not None:
            lines.append(
                "FDCE {fdce:.2f} px, 95% interval [{low:.2f}, {high:.2f}], "
                "median {median:.2f}".format(**total)
            )
        if len(self.clips) > 1:
            lines.append("{scored} clip(s) scored, {unscored} with no usable track".format(**total))
        return "\n".join(lines)

    def require_any(self) -> None:
        if not self.summary()["scored"]:
            raise WorldloomError(
                f"nothing could be scored. {self.clips[0].name}: {self.clips[0].note}"
            )


def _pairs(reference: Path, generated: Path) -> dict[str, tuple[Path, Path]]:
    references = find_videos(reference)
    generations = find_videos(generated)
    if reference.is_file() != generated.is_file():
        raise WorldloomError(f"give two videos or two folders, not {reference} and {generated}")
    if reference.is_file():
        return {generated.name: (reference, generated)}
    for found, other, folder in (
        (references, generations, generated),
        (generations, references, reference),
    ):
        if lacking := [name for name in found if name not in other]:
            raise WorldloomError(
                f"{folder}: has no video named {lacking[0]} ({len(lacking)} lack a partner). "
                "Videos are paired by their path in the folder, less the suffix."
            )
    return {name: (path, generations[name]) for name, path in references.items()}


def _require_alike(reference: Path, generated: Path) -> None:
    sizes = ["{1}x{0}".format(*native_size(video)) for video in (reference, generated)]
    if sizes[0] != sizes[1]:
        raise WorldloomError(
            f"{reference} is {sizes[0]} and {generated} is {sizes[1]} (width by height). FDCE is "
            "in "
            "pixels, so bring them to the same size."
        )
    lengths = [sum(1 for _ in video_frames(video)) for video in (reference, generated)]
    if lengths[0] != lengths[1] or lengths[0] < 2:
        raise WorldloomError(
            f"{reference} has {lengths[0]} frames and {generated} has {lengths[1]}. FDCE compares "
            "frame by frame, so they need the same length, of at least 2."
        )


def _box_mask(text: str, size: tuple[int, int]) -> np.ndarray:
    try:
        x0, y0, x1, y1 = (round(float(part)) for part in re.split(r"[,;\s]+", text.strip(" ()[]")))
    except (ValueError, OverflowError):
        raise WorldloomError(
            f"--box is {text!r}: write X0,Y0,X1,Y1, such as 40,60,120,200"
        ) from None
    if not (0 <= x0 < x1 <= size[1] and 0 <= y0 < y1 <= size[0]):
        raise WorldloomError(
            f"--box is {text}: X0,Y0 must be above and left of X1,Y1, in a frame {size[1]} wide "
            f"and {size[0]} high"
        )
    mask = np.zeros(size, bool)
    mask[y0:y1, x0:x1] = True
    return mask


def _read_mask(path: Path, name: str, size: tuple[int, int]) -> np.ndarray:
    """Whatever is not black or transparent, or for a black image whatever is not transparent."""
    if path.is_dir():
        named = (
            file
            for file in find_files(path, (".png",))
            if file.relative_to(path).with_suffix("").as_posix() in (name, Path(name).stem)
        )
        path = next(named, path / f"{name}.png")
    content = np.fromfile(path, np.uint8)
    image = cv2.imdecode(content, cv2.IMREAD_UNCHANGED) if content.size else None
    if image is None:
        raise WorldloomError(f"{path}: not an image")
    if image.shape[:2] != size:
        raise WorldloomError(
            f"{path}: is {image.shape[1]}x{image.shape[0]}, and the video {size[1]}x{size[0]}"
        )
    channels = np.atleast_3d(image)
    alpha = channels[..., 3:].max(2, initial=0)
    level = alpha if alpha.min() < alpha.max() else channels[..., :3].max(2)
    if not level.any():
        raise WorldloomError(f"{path}: the mask is empty. The foreground is what is not black.")
    return level > level.max() / 16  # above a lossy format's noise, below any label's colour


@cache
def _sam(model: str | None) -> "Sam2":
    from worldloom.motion.sam2 import Sam2, Sam2Config
    from worldloom.training.hardware import Hardware

    return Sam2(Sam2Config(model=model) if model else Sam2Config(), Hardware())


def _segmented(videos: tuple[Path, Path], model: str | None) -> list[np.ndarray]:
    """Each video's first mask. One in which nothing moves borrows the other's."""
    from worldloom.motion.foreground import first_mask

    reference = first_mask(video_frames(videos[0]), _sam(model))
    if (
        reference.any()
        and psnr(next(video_frames(videos[0])), next(video_frames(videos[1]))) >= SAME_START
    ):
        return [reference, reference]
    generated = first_mask(video_frames(videos[1]), _sam(model))
    return [
        reference if reference.any() else generated,
        generated if generated.any() else reference,
    ]


def _draw(videos: tuple[Path, Path], tracks: list[np.ndarray], out: Path) -> None:
    from worldloom.report.pictures import with_tracks

    panels = (
        with_tracks(video_frames(video), found) for video, found in zip(videos, tracks, strict=True)
    )
    write_video(
        out, (np.concatenate(pair, 1) for pair in zip(*panels, strict=True)), probe(videos[0]).fps
    )


def score(
    reference: Path,
    generated: Path,
    mask: Path | None,
    box: str | None,
    draw: Path | None,
    sam: str | None,
) -> VideoScores:
    if mask and box:
        raise WorldloomError("give --mask or --box, not both")
    pairs = _pairs(reference, generated)
    clips = []
    if draw and any(
        draw.resolve().is_relative_to(path.resolve()) for path in (reference, generated)
    ):
        raise WorldloomError(
            f"--draw is {draw}, which would write over or among the videos being scored"
        )
    for videos in pairs.values():
        _require_alike(*videos)
    for name, videos in progress(pairs.items(), "tracking", "clip"):
        size = native_size(videos[0])
        given = (
            _box_mask(box, size)
            if box
            else _read_mask(mask.expanduser(), name, size)
            if mask
            else None
        )
        masks = _segmented(videos, sam) if given is None else [given, given]
        tracks = [
            track(video_frames(v), spread_points(m, POINTS)).seen()
            for v, m in zip(videos, masks, strict=True)
        ]
        if draw:
            _draw(
                videos,
                tracks,
                draw / f"{name}.mp4" if reference.is_dir() or draw.is_dir() else draw,
            )
        value = fdce_or_nan(tracks[1], tracks[0])
        kept = [usable(found).shape[1] for found in tracks]
        note = ""
        if not masks[0].any():
            note = "nothing moves in either video, so there is no foreground. Give --mask or --box."
        elif not all(kept):
            lost = videos[kept.index(0)]
            note = f"no point in {lost} stays visible for {MIN_VISIBLE_SHARE:.0%} of its frames."
        clips.append(
            ClipScore(name, None if note else value, len(tracks[0]), kept[0], kept[1], note)
        )
    return VideoScores(clips)
