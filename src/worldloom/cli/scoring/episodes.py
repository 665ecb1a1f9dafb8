"""Pairing each reference with every model's video, and cutting them into clips."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from joblib import Parallel, delayed

from worldloom.cli.scoring.footage import Footage, Size, find_footage
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import MAX_SIDE
from worldloom.pipeline.progress import progress
from worldloom.sources.images import in_words, require_one_sequence

MIN_SIDE = 16


@dataclass(frozen=True)
class Episode:
    """A reference and each model's version of it. `stem` names the files that are written of it."""

    name: str
    stem: str
    reference: Footage
    generated: list[Footage]
    native_size: Size
    length: int
    window: int | None

    @property
    def size(self) -> Size:
        return self.reference.size or self.native_size

    @property
    def clip_length(self) -> int:
        return self.window or self.length

    @property
    def starts(self) -> range:
        return range(0, self.length - self.clip_length + 1, self.clip_length)

    def suffix(self, start: int) -> str:
        """What a window adds to its episode's name."""
        return f"@{start}" if self.window else ""


def parse_size(text: str) -> Size:
    match = re.fullmatch(
        r"[(\[\s]*(\d{1,9})\s*[x\N{MULTIPLICATION SIGN}*,; ]\s*(\d{1,9})[)\]\s]*", text, re.I
    )
    if not match or not all(MIN_SIDE <= int(side) <= MAX_SIDE for side in match.groups()):
        raise WorldloomError(
            f"--size is {text!r}: write the height and width, from {MIN_SIDE} to {MAX_SIDE}, as in "
            "240x426"
        )
    return int(match[1]), int(match[2])


def _shared_names(
    folders: Sequence[Path], found: Sequence[Mapping[str, Footage]], warnings: list[str]
) -> list[str]:
    """Beside video files, a folder of images that has no partner is taken for something else."""
    names: dict[str, None] = {}
    for side in found:
        names |= dict.fromkeys([name for name in side if not side[name].images] or side)
    names |= dict.fromkeys(
        name for name in found[0] if all(len(s[name].images) > 1 if name in s else 0 for s in found)
    )
    for folder, side in zip(folders, found, strict=True):
        if lacking := [name for name in names if name not in side]:
            raise WorldloomError(
                f"{folder}: has no video named {lacking[0]} ({len(lacking)} lack a partner). "
                "Videos are paired by their path in the folder, less the suffix."
            )
        if others := [name for name in side if name not in names]:
            warnings.append(
                f"{folder}: {len(others)} folder(s) of images, such as {others[0]}, are not scored."
            )
    return list(names)


def _paired(paths: Sequence[Path], warnings: list[str]) -> dict[tuple[str, str], list[Footage]]:
    """By name and stem, the reference and then each model's video."""
    found = [find_footage(path) for path in paths]
    singles = [side for side in found if isinstance(side, Footage)]
    folders = [side for side in found if not isinstance(side, Footage)]
    if singles and folders:
        several = next(path for path, side in zip(paths, found, strict=True) if side is folders[0])
        raise WorldloomError(
            f"{singles[0].path} is one video, and {several} a folder of videos. Give two videos or "
            "two folders."
        )
    if singles:
        reference = paths[0].resolve() if singles[0].images else paths[0]
        name = paths[1].name if len(paths) == 2 and not singles[1].images else reference.name
        return {(name, reference.name if singles[0].images else reference.stem): singles}
    names = _shared_names(paths, folders, warnings)
    return {(name, name): [side[name] for side in folders] for name in names}


def _measured(videos: list[Footage], size: Size | None) -> tuple[Size, int]:
    """The reference's native size and length, which the others must match."""
    for video in videos:
        require_one_sequence(video.images)
    reference, *others = videos
    native, length = reference.measure()
    for video in others:
        own_size, own_length = video.measure()
        if own_size != native and not size:
            raise WorldloomError(
                f"{reference.path} is {in_words(native)} and {video.path} is {in_words(own_size)} "
                "(width by height). FDCE is in pixels, so bring them to one size, as with --size "
                f"{native[0]}x{native[1]}."
            )
        if own_length != length or length < 2:
            raise WorldloomError(
                f"{reference.path} has {length} frames and {video.path} has {own_length}. FDCE "
                "compares frame by frame, so they need the same length, of at least 2."
            )
    return native, length


def _cautions(episodes: list[Episode], window: int | None) -> list[str]:
    found = []
    sizes = Counter(in_words(episode.size) for episode in episodes)
    if len(sizes) > 1:
        listed = ", ".join(f"{count} of {size}" for size, count in sizes.most_common())
        found.append(
            f"The videos differ in size ({listed}, width by height). FDCE is in pixels, so the "
            "larger weigh more in each mean. Give --size to score all at one resolution."
        )
    if any((e.size[0] - e.size[1]) * (e.native_size[0] - e.native_size[1]) < 0 for e in episodes):
        found.append("--size makes wide videos tall, or tall ones wide. It is height by width.")
    if window and (short := [episode.name for episode in episodes if not episode.starts]):
        found.append(
            f"{len(short)} video(s), such as {short[0]}, are shorter than --window, and not scored."
        )
    if window and (left := sum(episode.length % window for episode in episodes if episode.starts)):
        found.append(f"{left} frame(s) after the videos' last whole windows are not scored.")
    return found


def find_episodes(
    paths: Sequence[Path], size: Size | None, window: int | None
) -> tuple[list[Episode], list[str]]:
    """The episodes of a reference and of the models after it, and warnings about them."""
    warnings: list[str] = []
    paired = _paired(paths, warnings)
    jobs = (delayed(_measured)(videos, size) for videos in paired.values())
    measures = Parallel(n_jobs=-1, prefer="threads", return_as="generator")(jobs)
    episodes = []
    for (native_size, length), ((name, stem), videos) in zip(
        progress(measures, "reading", "video", len(paired)), paired.items(), strict=True
    ):
        reference, *generated = (replace(video, size=size) for video in videos)
        episodes.append(Episode(name, stem, reference, generated, native_size, length, window))
    if not any(episode.starts for episode in episodes):
        longest = max(episode.length for episode in episodes)
        raise WorldloomError(f"--window is {window}, and the longest video has {longest} frames")
    warnings += _cautions(episodes, window)
    return [episode for episode in episodes if episode.starts], warnings
