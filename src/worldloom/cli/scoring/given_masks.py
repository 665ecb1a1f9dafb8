"""The foreground as a user states it: `--mask` and `--box`."""

from pathlib import Path

import cv2
import numpy as np

from worldloom.cli.scoring.episodes import Episode
from worldloom.cli.scoring.footage import cropped
from worldloom.cli.scoring.framing import parse_box
from worldloom.cli.scoring.names import Words, without_role
from worldloom.motion.masks import resized_masks
from worldloom.pipeline.errors import WorldloomError
from worldloom.sources.images import image_folders, in_words, read_image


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
