"""Finding the files of a source."""

import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from worldloom.data.sources.animations import ANIMATION_SUFFIXES, is_animated
from worldloom.pipeline.errors import WorldloomError, printable
from worldloom.pipeline.links import walk

VIDEO_SUFFIXES = (
    ".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".f4v", ".mkv", ".webm", ".avi", ".divx", ".mpg",
    ".mpeg", ".m2v", ".vob", ".mts", ".m2ts", ".ts", ".wmv", ".asf", ".flv", ".ogv", ".mxf", ".dv",
    ".y4m", ".gif", ".apng",
)  # fmt: skip


def natural_order(name: Path | str) -> list[str | int]:
    """A key by which 2 sorts before 10."""
    parts = re.split(r"(\d+)", Path(name).as_posix())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def find_files(source: Path, suffixes: Collection[str] | None) -> list[Path]:
    """Files at any depth, in natural order, with these suffixes or with any."""
    found = [
        folder / name
        for folder, _, names in walk(source)
        for name in names
        if suffixes is None or Path(name).suffix.lower() in suffixes
    ]
    return sorted(found, key=natural_order)


def video_files(source: Path) -> list[Path]:
    """Videos and animations, in natural order.

    Folders of frames are large, so images count as still if their folder's first of that kind is.
    """
    files = find_files(source, VIDEO_SUFFIXES + ANIMATION_SUFFIXES)
    first = {(path.parent, path.suffix): path for path in reversed(files)}
    may_move = {kind for kind, path in first.items() if is_animated(path)}
    return [
        path
        for path in files
        if path.suffix.lower() in VIDEO_SUFFIXES
        or ((path.parent, path.suffix) in may_move and is_animated(path))
    ]


def named_videos(source: Path, videos: Collection[Path]) -> dict[str, Path]:
    """By episode name: the path in the folder, less its suffix."""
    stems = {path: path.relative_to(source).with_suffix("").as_posix() for path in videos}
    uses = Counter(stems.values())
    return {
        printable(stem if uses[stem] == 1 else stem + path.suffix): path
        for path, stem in stems.items()
    }


def find_videos(source: Path) -> dict[str, Path]:
    """A video, or those in a folder, by episode name."""
    if source.is_file():
        return {printable(source.stem): source}
    if not source.is_dir():
        raise WorldloomError(f"{source}: no such file or folder")
    videos = video_files(source)
    if not videos:
        raise WorldloomError(f"{source}: no videos in this folder ({' '.join(VIDEO_SUFFIXES)})")
    return named_videos(source, videos)


def require_file(path: Path) -> None:
    if not path.is_file():
        raise WorldloomError(f"{path}: no such file")
    with path.open("rb") as file:
        if file.read(23) == b"version https://git-lfs":
            raise WorldloomError(f"{path}: is a Git LFS pointer, not the file. Run `git lfs pull`.")
