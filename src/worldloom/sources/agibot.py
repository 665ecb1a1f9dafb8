"""AgiBot World, as its archives unpack."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from worldloom.pipeline.errors import WorldloomError
from worldloom.sources.arrays import open_hdf5
from worldloom.sources.folders import VIDEO_SUFFIXES, find_files
from worldloom.sources.recordings import ReadOptions, Recording, Rows, Segment, choose, note_absent
from worldloom.store.folders import read_json

FPS = 30
# CD-LAM's 22 values, in order: each part's field under `action/`, and its usual width.
PARTS = {
    "joint/position": 14,
    "effector/position": 2,
    "head/position": 2,
    "waist/position": 2,
    "robot/velocity": 2,
}


def _part(file: Any, field: str, frames: int) -> np.ndarray:
    """A part's commands at every frame. A position holds until the next; a velocity does not."""
    is_position = field.endswith("position")
    values = file.get(f"action/{field}")
    rest = file.get(f"state/{field}") if is_position else None
    rest = (
        rest[:]
        if rest is not None and rest.shape[0] == frames
        else np.zeros((frames, PARTS[field]))
    )
    if values is None or not values.size:
        # The gripper's state is in millimetres and its action is not, so it cannot stand in.
        return 0 * rest if field.startswith("effector") else rest
    values = values[:]
    index = np.ravel(file.get(f"action/{field.partition('/')[0]}/index", []))
    if len(values) == frames:
        return values
    if len(values) > frames or len(index) != len(values):
        raise WorldloomError(
            f"{file.filename}: action/{field} has {len(values)} rows and {len(index)} indices, for "
            f"{frames} frames"
        )
    held = values[np.maximum(np.searchsorted(index, np.arange(frames), "right") - 1, 0)]
    return held if is_position else held * np.isin(np.arange(frames), index)[:, None]


def _actions(path: Path) -> np.ndarray:
    with open_hdf5(path) as file:
        if "timestamp" not in file:
            raise WorldloomError(f"{path}: has no timestamp, so it is not AgiBot's proprio_stats")
        return np.concatenate([_part(file, field, len(file["timestamp"])) for field in PARTS], 1)


def _captions(root: Path) -> dict[str, tuple[Segment, ...]]:
    """By `<task>/<episode>`. Rows may lack the task's id, so it comes from the file's name."""
    captions = {}
    for path in find_files(root / "task_info", (".json",)):
        try:
            for row in read_json(path):
                steps = (row.get("label_info") or row.get("lable_info") or {}).get(
                    "action_config"
                ) or []
                segments = [
                    Segment(s["action_text"], s["start_frame"] / FPS, s["end_frame"] / FPS)
                    for s in steps
                ]
                whole = [Segment(row["task_name"])] if row.get("task_name") else []
                captions[f"{path.stem.removeprefix('task_')}/{row['episode_id']}"] = tuple(
                    segments or whole
                )
        except (KeyError, TypeError, AttributeError) as error:
            raise WorldloomError(f"{path}: not AgiBot's task_info: {error!r}") from None
    return captions


def read_agibot(root: Path, options: ReadOptions) -> dict[str, Recording]:
    captions = _captions(root)
    videos = find_files(root / "observations", VIDEO_SUFFIXES)
    if not videos:
        raise WorldloomError(
            f"{root / 'observations'}: has no videos. Unpack its tar archives first."
        )
    cameras = sorted(
        {video.stem for video in videos}, key=lambda name: (name != "head_color", name)
    )
    camera = choose(root, "camera", options.camera, cameras)
    recordings = {}
    for video in (video for video in videos if video.stem == camera):
        name = "/".join(video.parts[-4:-2])
        stats = root / "proprio_stats" / name / "proprio_stats.h5"
        # A download without any proprio_stats is video alone.
        actions = (
            Rows(stats, partial(_actions, stats), spare=1)
            if (root / "proprio_stats").is_dir()
            else None
        )
        recordings[name] = Recording(
            video,
            captions.get(name, ()),
            actions,
            fps=FPS,
            cameras=tuple(dict.fromkeys([camera, *cameras])),
        )
    note_absent(root, "episode(s)", [name for name in captions if name not in recordings])
    return recordings
