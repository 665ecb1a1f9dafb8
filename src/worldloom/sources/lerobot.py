"""LeRobot v2.0, v2.1 and v3.0.

Real sets have wrong totals, path templates, key names and timestamps. So files are found by their
names, frames are matched to rows by order, and info.json gives only the frame rate and the cameras.
"""

import json
import re
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import groupby
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from worldloom.pipeline.errors import WorldloomError
from worldloom.sources.folders import VIDEO_SUFFIXES, find_files, require_file
from worldloom.sources.recordings import (
    ReadOptions,
    Recording,
    Rows,
    Segment,
    StoredFrames,
    VideoSpan,
    choose,
    note_absent,
)
from worldloom.store.folders import read_json

ACTION_KEYS = ("action", "actions")
NOT_CAPTIONS = {"", "valid", "invalid"}
# An episode's file, and its rows there.
Place = tuple[Path, np.ndarray]


def episode_name(number: int) -> str:
    return f"episode_{number:06d}"


def _open(path: Path) -> pq.ParquetFile:
    require_file(path)
    try:
        return pq.ParquetFile(path)
    except (pa.ArrowException, OSError) as error:
        raise WorldloomError(f"{path}: is truncated or not Parquet ({error})") from None


@lru_cache(4)  # many episodes share a file
def _cached_column(path: Path, key: str, changed: int) -> pa.ChunkedArray | None:
    file = _open(path)
    try:
        return file.read([key]).column(0) if key in file.schema_arrow.names else None
    except (pa.ArrowException, OSError) as error:
        raise WorldloomError(f"{path}: damaged: {error}") from None


def _cells(path: Path, key: str, rows: np.ndarray | None = None) -> list[Any] | None:
    column = _cached_column(path, key, path.stat().st_mtime_ns)
    return None if column is None else (column if rows is None else column.take(rows)).to_pylist()


def _meta_rows(root: Path, name: str) -> list[dict[str, Any]]:
    """The rows of meta/<name>.jsonl, meta/<name>.parquet or meta/<name>/**.parquet."""
    lines, rows = root / f"meta/{name}.jsonl", []
    if lines.is_file():
        try:
            rows += [json.loads(line) for line in lines.read_bytes().splitlines() if line.strip()]
        except ValueError as error:
            raise WorldloomError(f"{lines}: a line is not valid JSON: {error}") from None
    for path in (
        *root.glob(f"meta/{name}.parquet"),
        *find_files(root / "meta" / name, (".parquet",)),
    ):
        file = _open(path)
        rows += file.read(
            [key for key in file.schema_arrow.names if not key.startswith("stats/")]
        ).to_pylist()
    return rows


def _numbers(path: Path) -> tuple[int, ...]:
    """An episode's number from v2's names, or a chunk's and a file's from v3's."""
    if path.stem.lower().startswith("episode"):
        return tuple(map(int, re.findall(r"\d+", path.stem)[:1]))
    return tuple(map(int, re.findall(r"\d+", f"{path.parent.name} {path.stem}")[-2:]))


def episode_places(root: Path) -> tuple[dict[int, Place], dict[str, WorldloomError]]:
    """Where each episode's rows are, and the error of each file that cannot be read."""
    places, broken = {}, {}
    for path in find_files(root / "data", (".parquet",)):
        try:
            rows = np.arange(_open(path).metadata.num_rows)
            numbers = _numbers(path)
            owners = np.array(
                numbers * len(rows) if len(numbers) == 1 else _cells(path, "episode_index") or []
            )
        except WorldloomError as error:
            broken[path.relative_to(root / "data").with_suffix("").as_posix()] = error
            continue
        places.update({int(number): (path, rows[owners == number]) for number in np.unique(owners)})
    return dict(sorted(places.items())), broken


def _actions(place: Place, key: str) -> np.ndarray:
    try:
        return np.array(_cells(place[0], key, place[1]), np.float32)
    except (TypeError, ValueError):
        raise WorldloomError(
            f"{place[0]}: column {key} has missing values, or rows of different widths"
        ) from None


def _images(root: Path, place: Place, camera: str) -> Iterator[np.ndarray]:
    path, rows = place
    for row, cell in zip(rows, _cells(path, camera, rows) or [None] * len(rows), strict=True):
        content = cell
        if isinstance(cell, dict):
            file = (root / (cell.get("path") or "")).resolve()
            content = cell.get("bytes") or (
                file.is_relative_to(root.resolve()) and file.is_file() and file.read_bytes()
            )
        image = (
            cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR) if content else None
        )
        if image is None:
            raise WorldloomError(f"{path}: row {row} of {camera} is not an image")
        yield cv2.cvtColor(image, cv2.COLOR_BGR2RGB)[None]


def _segments(place: Place, tasks: dict[int, str], listed: Any, fps: float) -> tuple[Segment, ...]:
    """A caption for each run of rows with one task, or else those listed for the episode."""
    segments, start = [], 0
    for index, run in groupby(np.ravel(_cells(place[0], "task_index", place[1]) or []).tolist()):
        stop = start + len(list(run))
        segments.append(Segment(tasks.get(index, ""), start / fps, stop / fps))
        start = stop
    whole = [Segment(str(task)) for task in ([listed] if isinstance(listed, str) else listed or [])]
    by_row, by_episode = (
        tuple(s for s in found if s.caption.strip().lower() not in NOT_CAPTIONS)
        for found in (segments, whole)
    )
    return by_row or by_episode


def _videos_by_camera(root: Path) -> dict[str, dict[tuple[int, ...], Path]]:
    videos: dict[str, dict[tuple[int, ...], Path]] = {}
    for path in find_files(root, VIDEO_SUFFIXES):
        folders = [
            part
            for part in path.relative_to(root).parts[1:-1]
            if not re.fullmatch(r"chunk[-_]?\d+", part)
        ]
        if folders:
            videos.setdefault("/".join(folders), {})[_numbers(path)] = path
    return videos


def _video(
    files: dict[tuple[int, ...], Path], camera: str, number: int, about: dict[str, Any], frames: int
) -> Path | VideoSpan | None:
    chunk, file, start = (
        about.get(f"videos/{camera}/{key}")
        for key in ("chunk_index", "file_index", "from_timestamp")
    )
    if chunk is None or file is None or (chunk, file) not in files:
        return files.get((number,))
    # Some sets give the last frame's time as the end, so the row count decides where it stops.
    return VideoSpan(files[chunk, file], float(start or 0), frames=frames)


def read_lerobot(root: Path, options: ReadOptions) -> dict[str, Recording]:
    require_file(root / "meta/info.json")
    info = read_json(root / "meta/info.json")
    places, broken = episode_places(root)
    if not places:
        raise next(
            iter(broken.values()),
            WorldloomError(f"{root / 'data'}: has no Parquet files of episodes"),
        )
    if (
        not isinstance(info, dict)
        or not isinstance(fps := info.get("fps"), int | float)
        or fps <= 0
    ):
        raise WorldloomError(f"{root / 'meta/info.json'}: has no fps above 0")
    episodes = {row.get("episode_index"): row for row in _meta_rows(root, "episodes")}
    tasks = {
        row.get("task_index", -1): str(row.get("task", row.get("__index_level_0__", "")))
        for row in _meta_rows(root, "tasks")
    }

    videos = _videos_by_camera(root)
    columns = _open(next(iter(places.values()))[0]).schema_arrow.names
    declared = [
        key
        for key, feature in info.get("features", {}).items()
        if feature.get("dtype") in ("video", "image")
    ]
    cameras = [
        key for key in dict.fromkeys([*declared, *videos]) if key in videos or key in columns
    ]
    note_absent(root, "camera(s)", [key for key in declared if key not in cameras])
    camera = choose(root, "camera", options.camera, cameras)
    usual = [key for key in ACTION_KEYS if key in columns]
    action_key = (
        choose(
            root, "action key", options.action_key, usual + [c for c in columns if c not in usual]
        )
        if options.action_key or usual
        else None
    )
    if not action_key and (similar := [key for key in columns if key.lower().startswith("action")]):
        print(
            f"{root}: has no column named action. To read actions, choose an action key from "
            f"{', '.join(similar)}"
        )

    recordings = {
        name: Recording(root / "data", problem=str(error)) for name, error in broken.items()
    }
    absent = [
        episode_name(number)
        for number in episodes
        if isinstance(number, int) and number not in places
    ]
    for number, place in places.items():
        name = episode_name(number)
        about = episodes.get(number, {})
        video = (
            _video(videos[camera], camera, number, about, len(place[1]))
            if camera in videos
            else StoredFrames(place[0], fps, len(place[1]), partial(_images, root, place, camera))
        )
        if video is None:
            absent.append(name)
            continue
        actions = Rows(place[0], partial(_actions, place, action_key)) if action_key else None
        recordings[name] = Recording(
            video, _segments(place, tasks, about.get("tasks"), fps), actions, fps=fps,
            cameras=tuple(dict.fromkeys([camera, *cameras])),
        )  # fmt: skip
    note_absent(root, "episode(s)", absent)
    return recordings
