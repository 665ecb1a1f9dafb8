"""Where the outputs go. A file is replaced only if this command wrote it."""

import struct
import zlib
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from pathlib import Path

from worldloom.data.sources.video_headers import open_video
from worldloom.evaluation.benchmark.episodes import Episode
from worldloom.pipeline.errors import WorldloomError

COLUMNS = b"model,clip,episode,start,frames,"
TITLE = "FDCE against"
DRAWN = "worldloom fdce --draw"
PNG_END = 12  # bytes of the last chunk


def mask_path(folder: Path, episode: Episode, start: int) -> Path:
    return folder / f"{episode.stem}{episode.suffix(start)}.png"


def drawing_path(path: Path, episode: Episode, single: bool) -> Path:
    return path if single and not path.is_dir() else path / f"{episode.name}.mp4"


def sealed(png: bytes) -> bytes:
    """With its checksum in a comment, so that a mask that was corrected since can be told."""
    chunk = b"tEXtComment\0worldloom %08x" % zlib.crc32(png)
    comment = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    return png[:-PNG_END] + comment + png[-PNG_END:]


def _is_sealed(path: Path) -> bool:
    png = path.read_bytes()
    return png == sealed(png[: -PNG_END - len(sealed(b""))] + png[-PNG_END:])


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1024)


def _is_drawing(path: Path) -> bool:
    try:
        with open_video(path) as (container, _):
            return container.metadata.get("comment") == DRAWN
    except WorldloomError:
        return False


IS_OURS: dict[str, Callable[[Path], bool]] = {
    "--csv": lambda path: _head(path).startswith(COLUMNS),
    "--report": lambda path: f"<title>{TITLE} ".encode() in _head(path),
    "--draw": _is_drawing,
    "--save-masks": _is_sealed,
}


def check_places(outputs: Mapping[str, Path], videos: Sequence[Path], mask: Path | None) -> None:
    """Refuses outputs, by their flags, that would fall on an input or on one another."""
    for flag, path in outputs.items():
        for read in filter(None, [*videos, None if flag == "--draw" else mask]):
            is_read_back = flag in ("--draw", "--save-masks")
            among = is_read_back and path.resolve().is_relative_to(read.resolve())
            if among or path.resolve() == read.resolve():
                raise WorldloomError(
                    f"{flag} is {path}, which would write over or among the videos and masks "
                    "being read"
                )


def prepare(outputs: Mapping[str, Path], episodes: Sequence[Episode], single: bool) -> None:
    """Before any tracking, so that none is lost to a file that must not or cannot be written."""
    files = {flag: [path] for flag, path in outputs.items()}
    if draw := outputs.get("--draw"):
        files["--draw"] = [drawing_path(draw, episode, single) for episode in episodes]
    if masks := outputs.get("--save-masks"):
        files["--save-masks"] = [mask_path(masks, e, start) for e in episodes for start in e.starts]
    for one, other in combinations(files, 2):
        if both := set(map(Path.resolve, files[one])) & set(map(Path.resolve, files[other])):
            raise WorldloomError(f"{one} and {other} would both write {both.pop()}")
    for flag, paths in files.items():
        for path in paths:
            if path.is_dir():
                raise WorldloomError(f"{flag} would write {path}, a folder. Name a file.")
            if path.is_file() and path.stat().st_size and not IS_OURS[flag](path):
                raise WorldloomError(
                    f"{flag} would write over {path}, which it did not write, or which was edited "
                    "since. Name another place, or move that file."
                )
            path.parent.mkdir(parents=True, exist_ok=True)
