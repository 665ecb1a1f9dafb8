"""A folder of videos, with an optional captions.csv and a `<video>.actions.npy` beside each."""

import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from pathlib import Path, PurePosixPath

from worldloom.pipeline.errors import WorldloomError
from worldloom.sources.arrays import read_npy
from worldloom.sources.folders import find_files, find_videos
from worldloom.sources.recordings import Recording, Rows, Segment
from worldloom.sources.tables import column, read_table, seconds


def _spelling(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")


def _ways_to_name(videos: Mapping[str, Path], folder: Path) -> list[dict[str, list[str]]]:
    """Episodes by what a table in `folder` may call them, from the most exact way to the least."""
    ways: list[dict[str, list[str]]] = [defaultdict(list) for _ in range(3)]
    for name, path in videos.items():
        if path.is_relative_to(folder):
            inner = PurePosixPath(_spelling(path.relative_to(folder).as_posix()))
            ways[0][str(inner)].append(name)
            for spelling in {inner, inner.with_suffix("")}:
                ways[1][str(spelling).casefold()].append(name)
                ways[2][spelling.name.casefold()].append(name)
    return ways


def _read_captions(path: Path, videos: Mapping[str, Path]) -> dict[str, list[Segment]]:
    table = read_table(path, ["video", "caption"])
    ways = _ways_to_name(videos, path.parent)
    columns = (column(table, name) for name in ("video", "caption", "start", "stop", "end"))
    segments = defaultdict(list)
    absent = []
    for line, video, caption, start, stop, end in zip(table.index, *columns, strict=True):
        where = f"{path}: line {line}"
        written = _spelling(video)
        keys = written, written.casefold(), PurePosixPath(written).name.casefold()
        names = next((way[key] for way, key in zip(ways, keys, strict=True) if key in way), [])
        if len(names) > 1:
            raise WorldloomError(f"{where}: {video} could be {' or '.join(names[:3])}")
        if caption and not names:
            absent.append(video)
        elif caption:
            segment = Segment(caption, seconds(start, where) or 0, seconds(stop or end, where))
            if segment.stop is not None and segment.stop < segment.start:
                raise WorldloomError(f"{where}: stops at {stop or end}, before its start {start}")
            segments[names[0]].append(segment)
    if absent and not segments:
        raise WorldloomError(f"{path}: names none of the videos here. Its first is {absent[0]!r}.")
    if absent:
        print(f"{path}: {len(absent)} caption(s) are for absent videos, such as {absent[0]!r}")
    return segments


def read_video_folder(source: Path) -> dict[str, Recording]:
    videos = find_videos(source)
    segments = {}
    for table in find_files(source, (".csv", ".tsv")):
        if table.stem.casefold() == "captions":
            segments.update(_read_captions(table, videos))

    def beside(video: Path, part: str) -> Rows | None:
        path = video.with_suffix(f".{part}.npy")
        return Rows(path, partial(read_npy, path)) if path.is_file() else None

    return {
        name: Recording(
            path, tuple(segments.get(name, ())), beside(path, "actions"), beside(path, "states")
        )
        for name, path in videos.items()
    }
