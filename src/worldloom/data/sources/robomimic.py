"""robomimic's HDF5, which LIBERO, MimicGen and RoboCasa also use: `data/demo_<n>/{obs,actions}`."""

import json
import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from worldloom.data.sources.arrays import open_hdf5
from worldloom.data.sources.folders import natural_order
from worldloom.data.sources.notes import note, note_each
from worldloom.data.sources.recordings import (
    ReadOptions,
    Recording,
    Rows,
    Segment,
    StoredFrames,
    as_caption,
    assumed_fps,
    choose_actions,
    choose_camera,
    side_by_side,
    wrist_last,
)
from worldloom.pipeline.errors import WorldloomError

BLOCK_FRAMES = 128


def is_robomimic(file: Any) -> bool:
    data = file.get("data")
    return hasattr(data, "keys") and any(name.startswith("demo") for name in data)


def _json_attribute(group: Any, name: str) -> dict[str, Any]:
    try:
        return dict(json.loads(group.attrs.get(name, "{}")))
    except (TypeError, ValueError, RecursionError):
        raise WorldloomError(f"{group.file.filename}: {name} of {group.name} is not JSON") from None


def _datasets(group: Any) -> dict[str, Any]:
    found: dict[str, Any] = {}
    group.visititems(
        lambda name, item: found.update({name: item} if hasattr(item, "shape") else {})
    )
    return found


def _read(path: Path, file: Any, name: str, rows: slice) -> np.ndarray:
    try:
        return file[name][rows]
    except (KeyError, OSError, ValueError) as error:
        raise WorldloomError(f"{path}: {name} is missing or damaged: {error}") from None


def _frames(path: Path, name: str, length: int, is_flipped: bool) -> Iterator[np.ndarray]:
    with open_hdf5(path) as file:
        for start in range(0, length, BLOCK_FRAMES):
            block = _read(path, file, name, slice(start, start + BLOCK_FRAMES))
            yield block[:, ::-1] if is_flipped else block


def _actions(path: Path, demo: str, keys: list[str]) -> np.ndarray:
    with open_hdf5(path) as file:
        return side_by_side(path, {k: _read(path, file, f"{demo}/{k}", slice(None)) for k in keys})


def _names(key: str, width: int, settings: dict[str, Any]) -> list[str]:
    """A key's columns. `actions` go to robosuite's controller, which takes moves unless told."""
    controller = json.dumps(settings.get("controller_configs"))
    if key not in ("actions", "actions_abs") or controller == "null":
        return [key] * width
    says_absolute = '"control_delta": false' in controller or '"absolute"' in controller
    is_absolute = key == "actions_abs" or says_absolute
    if "OSC_POSE" not in controller or width % 7:
        return [key if is_absolute else f"{key} delta"] * width
    arm = ["position"] * 3 + ["axis angle"] * 3 if is_absolute else ["delta"] * 6
    return [*arm, "gripper"] * (width // 7)


def _cameras(path: Path, datasets: dict[str, Any], wanted: str | None) -> tuple[str, ...]:
    streams = {k[4:]: d for k, d in datasets.items() if k.startswith("obs/") and d.ndim == 4}
    colour = [k for k, found in streams.items() if found.shape[3] == 3 and found.dtype == np.uint8]
    note_each(
        path, "passed over {} stream(s) that are not 8-bit RGB", sorted(streams.keys() - colour)
    )
    if not colour:
        raise WorldloomError(
            f"{path}: has no images, as robomimic's raw and low_dim files do not. Render them with "
            "its dataset_states_to_obs.py."
        )
    return choose_camera(path, wanted, wrist_last(colour))


def read_robomimic(path: Path, options: ReadOptions) -> dict[str, Recording]:
    with open_hdf5(path) as file:
        data = file["data"]
        demos = sorted((name for name in data if name.startswith("demo")), key=natural_order)
        datasets = _datasets(data[demos[0]])
        cameras = _cameras(path, datasets, options.camera)
        keys = choose_actions(path, options.action_key, [k for k in datasets if "obs/" not in k])
        settings = _json_attribute(data, "env_args").get("env_kwargs") or {}
        fps = settings.get("control_freq") or assumed_fps(path, options)
        names = [n for k in keys for n in _names(k, math.prod(datasets[k].shape[1:]), settings)]
        task = _json_attribute(data, "problem_info").get("language_instruction")
        # LIBERO keeps the renderer's rows, which run from the bottom up.
        is_flipped = as_caption(data.attrs.get("macros_image_convention")) == "opengl"
        if is_flipped:
            note(f"{path}: frames are turned upright. LIBERO records each after its row's action.")
        held_out = set(map(as_caption, file.get("mask/valid", ())))
        recordings = {}
        for demo in demos:
            frames = f"data/{demo}/obs/{cameras[0]}"
            if frames not in file:
                recordings[demo] = Recording(path, problem=f"{path}: has no {frames}")
                continue
            length = len(file[frames])
            caption = as_caption(_json_attribute(data[demo], "ep_meta").get("lang") or task).strip(
                '"'
            )
            actions = Rows(path, partial(_actions, path, f"data/{demo}", keys), names=names.copy)
            recordings[demo] = Recording(
                StoredFrames(path, fps, length, partial(_frames, path, frames, length, is_flipped)),
                (Segment(caption),) if caption else (),
                actions if keys else None,
                split="test" if demo in held_out else None,
                cameras=cameras,
            )
    return recordings
