"""Each clip's foreground and seeds: found, or as the user states them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from worldloom.data.sources.images import image_folders, in_words, read_image
from worldloom.evaluation.benchmark.episodes import Episode
from worldloom.evaluation.benchmark.footage import Footage, cropped
from worldloom.evaluation.benchmark.framing import is_blank, parse_box, signature
from worldloom.evaluation.benchmark.names import Words, without_role
from worldloom.evaluation.fdce.first_mask import first_mask, shape_warnings
from worldloom.evaluation.fdce.flow import scaled_within
from worldloom.evaluation.fdce.masks import resized_masks, seed_points
from worldloom.evaluation.fdce.sam2_config import SegmenterConfig
from worldloom.pipeline.errors import WorldloomError

if TYPE_CHECKING:
    from worldloom.evaluation.fdce.segmenter import Segmenter

GIVEN = "given"
AUTOMATIC = "automatic"
STILL = "whole frame"
NOTHING_MOVES = "is the whole frame, as nothing moves"
# Two first frames show the foreground in one place if, at this shorter side, its pixels differ by
# less than this many grey levels. Compression and an autoencoder's blur stay well under it.
COARSE_SIDE = 64
SAME_START = 15
SAME_SCENE = 0.4  # a correlation of signatures


def read_mask(path: Path) -> np.ndarray:
    """Whatever is not black or transparent, or for a black image whatever is not transparent."""
    channels = np.atleast_3d(read_image(path, cv2.IMREAD_UNCHANGED))
    alpha = channels[..., 3:].max(2, initial=0)
    level = alpha if alpha.min() < alpha.max() else channels[..., :3].max(2)
    return level > level.max() / 16  # above a lossy format's noise, below any label's colour


class GivenMasks:
    """A file or a box is for each video's first frame. A folder has a mask for each clip, or for
    each video a folder with a mask for each frame."""

    def __init__(self, path: Path | None, box: str | None, single: bool) -> None:
        if path and box:
            raise WorldloomError("give --mask or --box, not both")
        self.path = path
        self.box = box
        self.single = single
        self.files: dict[str, Path] = {}
        self.folders: dict[str, tuple[Path, ...]] = {}
        if path and path.is_dir():
            for folder, images in image_folders(path).items():
                self.folders[folder.relative_to(path).as_posix()] = images
                for image in sorted(images, key=lambda image: image.suffix.lower() == ".png"):
                    self.files[image.relative_to(path).with_suffix("").as_posix()] = image
        self.by_words: dict[Words, list[str]] = {}
        for name in {*self.files, *self.folders} - {"."}:
            words = tuple(word for word in without_role(name) if word != "mask")
            self.by_words.setdefault(words, []).append(name)

    def _named_alike(self, stem: str) -> list[str]:
        """Such as `0` or `0_mask` for `0_gt`, if only one is."""
        names = self.by_words.get(without_role(stem), [])
        return names if len(names) == 1 else []

    def _file(self, episode: Episode, start: int) -> Path | None:
        if not (self.path and self.path.is_dir()):
            return None if start else self.path
        names = [episode.name, Path(episode.name).stem, episode.stem]
        names += self._named_alike(episode.stem)
        wanted = [name + episode.suffix(start) for name in names] + ([] if start else names)
        if found := next((self.files[name] for name in wanted if name in self.files), None):
            return found
        by_frame = self.folders.get(episode.stem) or self.folders.get(names[-1], ())
        own = self.folders.get(".", ())
        if self.single and (len(own) == episode.native_length or self.path.name == episode.stem):
            by_frame = by_frame or own
        if len(by_frame) == episode.native_length or (by_frame and not start):
            return by_frame[episode.frame_number(start)]
        if start:
            return None
        raise WorldloomError(
            f"{self.path}: has no mask for {episode.name}. Add {episode.stem}.png, or a folder "
            f"{episode.stem} with a mask for each frame."
        )

    def of(self, episode: Episode, start: int) -> np.ndarray | None:
        """The mask (H, W) of the clip from this frame, at the size that it is scored at."""
        if self.box and not start:
            mask = np.zeros(episode.native_size, bool)
            cropped(mask, parse_box("--box", self.box, episode.native_size))[:] = True
        elif path := self._file(episode, start):
            mask = read_mask(path)
            if mask.shape not in (episode.native_size, episode.crop.size, episode.size):
                raise WorldloomError(
                    f"{path}: is {in_words(mask.shape)}, and the video "
                    f"{in_words(episode.native_size)}"
                )
            if not (mask.any() or start):  # later on, the object may have left
                raise WorldloomError(
                    f"{path}: the mask is empty. The foreground is what is not black."
                )
        else:
            return None
        if mask.shape == episode.native_size:
            mask = cropped(mask, episode.crop)
            if not (mask.any() or start):
                raise WorldloomError(
                    f"{self.path or '--box'}: the foreground lies outside --ref-crop"
                )
        return resized_masks(mask[None], episode.size)[0]


@dataclass(frozen=True)
class Foreground:
    """The mask is held as a PNG's bytes, since a benchmark has thousands."""

    png: np.ndarray
    seeds: np.ndarray
    source: str
    warnings: str

    @classmethod
    def of(
        cls, frame: np.ndarray, mask: np.ndarray, source: str, warnings: list[str]
    ) -> "Foreground":
        png = cv2.imencode(".png", 255 * mask.astype(np.uint8))[1]
        return cls(png, seed_points(frame, mask), source, "; ".join(warnings))

    def mask(self) -> np.ndarray:
        return np.asarray(cv2.imdecode(self.png, cv2.IMREAD_GRAYSCALE)) > 0


@cache
def _segmenter(config: SegmenterConfig) -> "Segmenter":
    from worldloom.evaluation.fdce.segmenter import Segmenter
    from worldloom.training.hardware import Hardware

    return Segmenter(config, Hardware())


def _segmented(frames: Iterator[np.ndarray], length: int, segmenter: SegmenterConfig) -> Foreground:
    first = next(frames)
    found = first_mask(chain([first], frames), length, _segmenter(segmenter))
    if not found.mask.any():
        return Foreground.of(first, ~found.mask, STILL, [NOTHING_MOVES])
    return Foreground.of(first, found.mask, AUTOMATIC, found.warnings + shape_warnings(found.mask))


def reference_foregrounds(
    episode: Episode, given: GivenMasks, segmenter: SegmenterConfig
) -> list[Foreground]:
    found = []
    windows = episode.reference.windows(episode.starts)
    for start, frames in zip(episode.starts, windows, strict=True):
        if (mask := given.of(episode, start)) is None:
            found.append(_segmented(frames, episode.clip_length, segmenter))
        else:
            found.append(Foreground.of(next(frames), mask, GIVEN, shape_warnings(mask)))
    return found


def _mismatch(first: np.ndarray, other: np.ndarray, mask: np.ndarray) -> float:
    ours, theirs, weights = (
        scaled_within(image.astype(np.float32), COARSE_SIDE, COARSE_SIDE)
        for image in (first, other, mask)
    )
    return float(np.average(np.abs(ours - theirs).mean(2), weights=weights + 1e-9))


def _begins_elsewhere(episode: Episode, video: Footage, given: GivenMasks) -> bool:
    """In another scene, or with a given foreground out of place, where its seeds would miss it."""
    true, first = next(episode.reference.frames()), next(video.frames())
    if is_blank(first) or is_blank(true):  # a model that fails outright is penalised for it
        return False
    if signature(true) @ signature(first) < SAME_SCENE:
        return True
    if (mask := given.of(episode, 0)) is None:
        return False
    (mean, deviation), (true_mean, true_deviation) = map(cv2.meanStdDev, (first, true))
    recoloured = (first - mean.T) * (true_deviation / np.maximum(deviation, 1)).T + true_mean.T
    return min(_mismatch(true, other, mask) for other in (first, recoloured)) > 2 * SAME_START


def check_starts(episodes: list[Episode], model: int, given: GivenMasks) -> list[str]:
    """Refuses a model if most of its videos begin unlike their references, and warns of a few."""
    unlike = [e for e in episodes if _begins_elsewhere(e, e.generated[model], given)]
    if not unlike:
        return []
    found = (
        f"{unlike[0].generated[model].path} does not begin as {unlike[0].reference.path} does "
        f"({len(unlike)} of {len(episodes)} video(s))."
    )
    if 2 * len(unlike) > len(episodes):
        raise WorldloomError(
            f"{found} See that they belong together, and give --crop or --offset N if they do. "
            "--offset 0 scores them as they are."
        )
    return [f"{found} They are scored as they are."]


def own_foregrounds(
    episode: Episode, video: Footage, shared: list[Foreground], segmenter: SegmenterConfig
) -> list[Foreground | None]:
    """A model's own foreground where it starts from another picture or the reference is still,
    and something moves in it. Elsewhere None: it shares the reference's."""
    found: list[Foreground | None] = [None] * len(shared)
    if all(foreground.source == GIVEN for foreground in shared):
        return found
    windows = (side.windows(episode.starts) for side in (episode.reference, video))
    for index, (foreground, true, frames) in enumerate(zip(shared, *windows, strict=True)):
        first = next(frames)
        if foreground.source == STILL or (
            foreground.source == AUTOMATIC
            and _mismatch(next(true), first, foreground.mask()) >= SAME_START
        ):
            own = _segmented(chain([first], frames), episode.clip_length, segmenter)
            found[index] = own if own.source == AUTOMATIC else None
    return found
