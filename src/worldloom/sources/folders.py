"""Finding the files of a source."""

import os
import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from worldloom.pipeline.errors import WorldloomError

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".mts", ".gif")


def _natural_order(path: Path) -> list[str | int]:
    parts = re.split(r"(\d+)", path.as_posix())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def find_files(source: Path, suffixes: Collection[str] | None) -> list[Path]:
    """Files at any depth, in natural order (2 before 10), with these suffixes or with any.

    Hidden files and folders are left out.
    """
    found = []
    visited = set()
    for folder, subfolders, files in os.walk(source, followlinks=True):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        if os.path.realpath(folder) in visited:
            subfolders.clear()
            continue
        visited.add(os.path.realpath(folder))
        paths = (Path(folder, name) for name in files if not name.startswith("."))
        found += [path for path in paths if suffixes is None or path.suffix.lower() in suffixes]
    return sorted(found, key=_natural_order)


def find_videos(source: Path) -> dict[str, Path]:
    """A video, or those in a folder, by episode name: the path in the folder, less its suffix."""
    if source.is_file():
        return {source.stem: source}
    if not source.is_dir():
        raise WorldloomError(f"{source}: no such file or folder")
    videos = find_files(source, VIDEO_SUFFIXES)
    if not videos:
        raise WorldloomError(f"{source}: no videos in this folder ({' '.join(VIDEO_SUFFIXES)})")
    stems = {path: path.relative_to(source).with_suffix("").as_posix() for path in videos}
    uses = Counter(stems.values())
    return {stem if uses[stem] == 1 else stem + path.suffix: path for path, stem in stems.items()}


def require_file(path: Path) -> None:
    if not path.is_file():
        raise WorldloomError(f"{path}: no such file")
    with path.open("rb") as file:
        if file.read(23) == b"version https://git-lfs":
            raise WorldloomError(f"{path}: is a Git LFS pointer, not the file. Run `git lfs pull`.")
