"""A LeRobot data set as recordings.

Real sets have wrong totals, path templates, key names and timestamps. So files are found by their
names, frames are matched to rows by order, and info.json gives only the frame rate and the cameras.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from worldloom.data.sources.folders import VIDEO_SUFFIXES, find_files, require_file
from worldloom.data.sources.images import decode_rgb
from worldloom.data.sources.lerobot.captions import Captions
from worldloom.data.sources.lerobot.spans import file_of, find_spans
from worldloom.data.sources.lerobot.tables import (
    Episodes,
    Place,
    Row,
    cells,
    episode_name,
    file_numbers,
    find_episodes,
    open_table,
)
from worldloom.data.sources.notes import note, note_absent, note_each, note_passed_over
from worldloom.data.sources.recordings import (
    ReadOptions,
    Recording,
    Rows,
    StoredFrames,
    VideoSpan,
    choose_actions,
    choose_camera,
    side_by_side,
)
from worldloom.data.store.folders import read_json
from worldloom.pipeline.errors import WorldloomError, printable

Files = dict[tuple[int, ...], list[Path]]  # by the numbers in their names
Video = Path | VideoSpan | StoredFrames


def read_info(root: Path) -> Row:
    path = root / "meta/info.json"
    require_file(path)
    info = read_json(path)
    if (
        not isinstance(info, dict)
        or not isinstance(info.get("fps"), int | float)
        or not info["fps"] > 0
    ):
        raise WorldloomError(f"{path}: has no fps above 0")
    return info


def _actions(place: Place, keys: Sequence[str]) -> np.ndarray:
    return side_by_side(place.path, {key: cells(place.path, key, place.rows) for key in keys})


def _flat(names: Any) -> list[str]:
    """A feature's `names` may be a list, lists by group, or each name's index."""
    if isinstance(names, dict):
        is_indexed = all(isinstance(index, int) for index in names.values())
        names = sorted(names, key=names.__getitem__) if is_indexed else list(names.values())
    if isinstance(names, list):
        return [name for part in names for name in _flat(part)]
    return [names] if isinstance(names, str) else []


def _modality_words(root: Path, key: str, width: int) -> list[str]:
    """What GR00T's meta/modality.json says of each of a key's columns."""
    path = root / "meta/modality.json"
    words = [""] * width
    try:
        for name, part in (read_json(path).get("action", {}) if path.is_file() else {}).items():
            if (part.get("original_key") or "action") == key:
                said = [name, part.get("rotation_type"), "delta" * (part.get("absolute") is False)]
                for column in range(width)[part["start"] : part["end"]]:
                    words[column] = " ".join(filter(None, said))
    except (KeyError, TypeError, AttributeError, WorldloomError):
        note(f"{path}: does not describe the actions as GR00T's does, so it is passed over")
    return words


def _action_names(root: Path, info: Row, place: Place, keys: Sequence[str]) -> list[str]:
    """For each column, its key and whatever the metadata calls it."""
    found = []
    for key in keys:
        width = _actions(place, [key]).shape[1]
        feature = (info.get("features") or {}).get(key)
        names = _flat(feature.get("names")) if isinstance(feature, dict) else []
        names = names if len(names) == width else [""] * width
        for parts in zip(_modality_words(root, key, width), names, strict=True):
            found.append(" ".join(filter(None, (key * (key != "action"), *parts))))
    return found


def _images(root: Path, place: Place, camera: str) -> Iterator[np.ndarray]:
    path, rows = place
    for row, cell in zip(rows, cells(path, camera, rows) or [None] * len(rows), strict=True):
        content = cell
        if isinstance(cell, dict):
            file = (root / (cell.get("path") or "")).resolve()
            content = cell.get("bytes") or (
                file.is_relative_to(root.resolve()) and file.is_file() and file.read_bytes()
            )
        yield decode_rgb(content, f"{path}: row {row} of {camera}")[None]


def _videos_by_camera(root: Path) -> dict[str, Files]:
    videos: dict[str, Files] = defaultdict(lambda: defaultdict(list))
    loose = []
    for path in find_files(root, VIDEO_SUFFIXES):
        parts = path.relative_to(root).parts[1:-1]
        folders = [part for part in parts if not re.fullmatch(r"chunk[-_]?\d+", part)]
        if folders:
            videos["/".join(folders)][file_numbers(path)].append(path)
        else:
            loose.append(path)
    note_passed_over(root, loose)
    return dict(videos)


def _is_depth(key: str, feature: Mapping[str, Any]) -> bool:
    """By its flag or by its name, since recorders often leave the flag false."""
    about = (feature.get("video_info") or {}) | (feature.get("info") or {})
    is_flagged = about.get("is_depth_map") or about.get("video.is_depth_map")
    words = set(re.findall("[a-z]+", key.lower()))
    return bool(is_flagged or (words & {"depth", "depths"} and not words & {"rgb", "color"}))


def _cameras(
    root: Path, info: Row, files: Mapping[str, Files], columns: Sequence[str], wanted: str | None
) -> tuple[str, ...]:
    features = {k: f for k, f in (info.get("features") or {}).items() if isinstance(f, dict)}
    declared = [key for key, found in features.items() if found.get("dtype") in ("video", "image")]
    streams = [key for key in dict.fromkeys([*declared, *files]) if key in files or key in columns]
    note_absent(root, "camera(s)", [key for key in declared if key not in streams])
    depths = [key for key in streams if _is_depth(key, features.get(key, {})) and key != wanted]
    note_each(root, "passed over {} stream(s) of depth", depths)
    return choose_camera(root, wanted, [key for key in streams if key not in depths])


def _videos(root: Path, files: Files, camera: str, episodes: Episodes) -> dict[int, Video | str]:
    """Each episode's video, or what is wrong with it."""
    shared: dict[tuple[int, ...], Path] = {
        key: next((path for path in paths if path.stem == f"file-{key[1]:03}"), paths[0])
        for key, paths in files.items()
        if len(key) == 2
    }
    found: dict[int, Video | str] = dict(find_spans(shared, camera, episodes))
    used = {shared.get(file_of(about, camera) or ()) for about in episodes.listing}
    for number in episodes.places.keys() - found.keys():
        if paths := files.get((number,)):
            named = episodes.named(paths, number, f"videos/{camera}") if len(paths) > 1 else paths
            used.update(named or paths)
            found[number] = (
                named[0]
                if len(named) == 1
                else f"{paths[0]} and {paths[1]}: both are episode {number}"
            )
    unused = [path for paths in files.values() for path in paths if path not in used]
    names = [path.relative_to(root).as_posix() for path in unused]
    note_each(root, "passed over {} video(s) that no readable episode names", names)
    return found


def _note_listing(root: Path, episodes: Episodes, with_video: Mapping[int, object]) -> None:
    places, listed = episodes.places, episodes.listed
    absent = [n for n in sorted(listed) if n not in places or n not in with_video]
    note_absent(root, "episode(s)", list(map(episode_name, absent)))
    for what, found in {
        "read {} episode(s) that it does not list": [
            n for n in places if listed and n not in listed and n in with_video
        ],
        "left out {} episode(s) that it does not list, and that have no video": [
            n for n in places if n not in listed and n not in with_video
        ],
        "lists another length than the rows have, for {} episode(s)": [
            n for n in places if listed.get(n, {}).get("length") not in (None, len(places[n].rows))
        ],
    }.items():
        note_each(root, what, list(map(episode_name, found)))


def read_lerobot(root: Path, options: ReadOptions) -> dict[str, Recording]:
    info = read_info(root)
    fps = info["fps"]
    episodes = find_episodes(root, info)
    if not episodes.places:
        empty = f"{root / 'data'}: has no Parquet files of episodes"
        raise WorldloomError(next(iter(episodes.broken.values()), empty))
    schema = open_table(next(iter(episodes.places.values())).path).schema_arrow
    files = _videos_by_camera(root)
    cameras = _cameras(root, info, files, schema.names, options.camera)
    action_keys = choose_actions(root, options.action_key, schema.names)
    captions = Captions(root, episodes, schema, options.caption_key)
    videos: Mapping[int, Video | str] = (
        _videos(root, files[cameras[0]], cameras[0], episodes)
        if cameras[0] in files
        else {
            number: StoredFrames(p.path, fps, len(p.rows), partial(_images, root, p, cameras[0]))
            for number, p in episodes.places.items()
        }
    )

    names: list[str] = []

    def action_names(place: Place) -> list[str]:
        """Found once, from the first episode whose actions can be read."""
        names[:] = names or _action_names(root, info, place, action_keys)
        return names

    def recording(number: int, place: Place) -> Recording:
        video = episodes.doubts.get(number) or videos[number]
        if isinstance(video, str):
            return Recording(place.path, problem=video)
        try:
            segments = captions.segments(number, place, fps)
        except WorldloomError as error:
            return Recording(place.path, problem=str(error))
        read = partial(_actions, place, action_keys)
        actions = Rows(place.path, read, names=partial(action_names, place))
        return Recording(
            video, segments, actions if action_keys else None, fps=fps, cameras=cameras
        )

    recordings = {
        printable(path.relative_to(root).with_suffix("").as_posix()): Recording(path, problem=cause)
        for path, cause in episodes.broken.items()
    }
    recordings |= {
        episode_name(number): recording(number, place)
        for number, place in episodes.places.items()
        if number in videos
    }
    captions.note_unknown()
    _note_listing(root, episodes, videos)
    return recordings
