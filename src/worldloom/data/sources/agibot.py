"""AgiBot World, as its archives unpack."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from worldloom.data.sources.arrays import open_hdf5
from worldloom.data.sources.folders import VIDEO_SUFFIXES, find_files
from worldloom.data.sources.notes import note_absent, note_each
from worldloom.data.sources.recordings import (
    ReadOptions,
    Recording,
    Rows,
    Segment,
    choose,
    choose_camera,
)
from worldloom.data.store.folders import read_json
from worldloom.pipeline.errors import WorldloomError

FPS = 30
ARMS = "joint/position"
OR_STATE = "action_or_state"
# CD-LAM's 22 values, in order: each part's field under `action/`, and its usual width.
PARTS = {
    ARMS: 14,
    "effector/position": 2,
    "head/position": 2,
    "waist/position": 2,
    "robot/velocity": 2,
}


def _part(file: Any, field: str, frames: int, state_stands_in: bool) -> np.ndarray:
    """A part's commands at every frame. A position holds until the next; a velocity does not."""
    is_position = field.endswith("position")
    values = file.get(f"action/{field}")
    if values is None or not values.size:
        state = file.get(f"state/{field}") if is_position else None
        if state is None or state.ndim != 2 or len(state) != frames:
            return np.zeros((frames, PARTS[field]))
        # The gripper's state is in millimetres and its action is not, so it cannot stand in.
        return state[:] * (state_stands_in and not field.startswith("effector"))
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


def _actions(path: Path, state_stands_in: bool) -> np.ndarray:
    with open_hdf5(path) as file:
        if "timestamp" not in file:
            raise WorldloomError(f"{path}: has no timestamp, so it is not AgiBot's proprio_stats")
        empty = [field for field in PARTS if not np.size(file.get(f"action/{field}", []))]
        if ARMS in empty and not state_stands_in:
            raise WorldloomError(
                f"{path}: action/{ARMS} is empty. With --action-key {OR_STATE}, measured positions "
                "stand in for commands that were not recorded."
            )
        filling = "measured positions or zeros" if state_stands_in else "zeros"
        note_each(path, f"has {filling} for {{}} part(s) without commands", empty)
        frames = len(file["timestamp"])
        return np.concatenate([_part(file, field, frames, state_stands_in) for field in PARTS], 1)


def _names(path: Path) -> list[str]:
    """A hand has more values than a gripper's two."""
    with open_hdf5(path) as file:
        frames = len(file["timestamp"])
        widths = {field: _part(file, field, frames, False).shape[1] for field in PARTS}
    return [
        "gripper" if (field, width) == ("effector/position", 2) else field
        for field, width in widths.items()
        for _ in range(width)
    ]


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
    present = sorted({v.stem for v in videos}, key=lambda name: (name != "head_color", name))
    cameras = choose_camera(root, options.camera, present)
    state_stands_in = (
        choose(root, "action key", options.action_key, ["action", OR_STATE]) == OR_STATE
    )
    recordings = {}
    for video in (video for video in videos if video.stem == cameras[0]):
        name = "/".join(video.parts[-4:-2])
        stats = root / "proprio_stats" / name / "proprio_stats.h5"
        # A download without any proprio_stats is video alone.
        actions = (
            Rows(stats, partial(_actions, stats, state_stands_in), 1, partial(_names, stats))
            if (root / "proprio_stats").is_dir()
            else None
        )
        recordings[name] = Recording(
            video,
            captions.get(name, ()),
            actions,
            fps=FPS,
            cameras=cameras,
        )
    note_absent(root, "episode(s)", [name for name in captions if name not in recordings])
    return recordings
