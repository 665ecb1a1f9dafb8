"""The published Push-T sets, in one convention.

An action is the pusher's target less its position, in the arena's pixels. A state is the pusher's
x and y, the block's x, y and angle, then the pusher's velocity.
"""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from worldloom.data.sources.arrays import open_hdf5, read_pickle, read_tensor
from worldloom.data.sources.folders import require_file
from worldloom.data.sources.recordings import ReadOptions, Recording, Rows, StoredFrames
from worldloom.data.store.controls import pusher_velocities
from worldloom.pipeline.errors import WorldloomError

FPS = 10
BLOCK_FRAMES = 128
SPLITS = {"train": "train", "val": "test", "validation": "test"}
MOVES = ["delta x", "delta y"]  # their values alone do not show that actions are relative


def _blocks(images: Any, rows: slice, path: Path) -> Iterator[np.ndarray]:
    for start in range(rows.start, rows.stop, BLOCK_FRAMES):
        yield _read(images, slice(start, min(start + BLOCK_FRAMES, rows.stop)), path).astype(
            np.uint8
        )


def _read(array: Any, rows: slice, path: Path) -> np.ndarray:
    try:
        return np.asarray(array[rows])
    except (OSError, RuntimeError, ValueError) as error:
        raise WorldloomError(f"{path}: damaged: {error}") from None


def _zarr_array(folder: Path) -> zarr.Array:
    """A Zarr 2 array, once each of its chunks is found: a missing one would read as zeros."""
    if not (folder / ".zarray").is_file():
        raise WorldloomError(f"{folder}: has no .zarray. Copying with * leaves such files behind.")
    try:
        array = zarr.open_array(folder, mode="r", zarr_format=2)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise WorldloomError(f"{folder}: its .zarray or .zattrs is damaged ({error!r})") from None
    for index in np.ndindex(
        *(math.ceil(n / c) for n, c in zip(array.shape, array.chunks, strict=True))
    ):
        chunk = folder / array.metadata.encode_chunk_key(index)
        if not chunk.is_file():
            raise WorldloomError(f"{chunk}: this chunk is missing, so the store is incomplete")
        require_file(chunk)
    return array


def read_diffusion_policy(store: Path, options: ReadOptions) -> dict[str, Recording]:
    """Its actions are absolute, and it has no velocities; those follow from the actions."""
    images = _zarr_array(store / "data/img")
    ends, states, targets = (
        _read(_zarr_array(store / name), slice(None), store / name)
        for name in ("meta/episode_ends", "data/state", "data/action")
    )
    if {len(states), len(targets), images.shape[0]} != {ends[-1]} or states.shape[1:] != (5,):
        raise WorldloomError(
            f"{store}: its arrays are not {ends[-1]} rows of Push-T, as episode_ends says"
        )
    actions = targets - states[:, :2]

    def full_states(rows: slice) -> np.ndarray:
        return np.concatenate([states[rows], pusher_velocities(actions[rows])], 1)

    return {
        str(number): Recording(
            StoredFrames(
                store / "data/img",
                FPS,
                rows.stop - rows.start,
                partial(_blocks, images, rows, store / "data/img"),
            ),
            actions=Rows(
                store / "data/action", partial(actions.__getitem__, rows), names=MOVES.copy
            ),
            states=Rows(store / "data/state", partial(full_states, rows)),
        )
        for number, rows in enumerate(map(slice, [0, *ends[:-1].tolist()], ends.tolist()))
    }


def read_dino_wm(folder: Path, options: ReadOptions) -> dict[str, Recording]:
    """One folder, such as `train`. Rows past an episode's length are padding."""
    lengths = [int(length) for length in read_pickle(folder / "seq_lengths.pkl")]
    states, velocities, actions = (
        read_tensor(folder / f"{name}.pth") for name in ("states", "velocities", "rel_actions")
    )
    if len({array.shape[:2] for array in (states, velocities, actions)}) > 1 or len(states) != len(
        lengths
    ):
        raise WorldloomError(
            f"{folder}: its tensors and seq_lengths.pkl do not agree on the episodes"
        )
    states = np.concatenate([states[..., :5], velocities], 2)
    return {
        f"episode_{number:03d}": Recording(
            folder / f"obses/episode_{number:03d}.mp4",
            actions=Rows(
                folder / "rel_actions.pth",
                partial(actions.__getitem__, np.s_[number, :length]),
                names=MOVES.copy,
            ),
            states=Rows(folder / "states.pth", partial(states.__getitem__, np.s_[number, :length])),
            split=SPLITS.get(folder.name.lower()),
        )
        for number, length in enumerate(lengths)
    }


def read_stable_worldmodel(path: Path, options: ReadOptions) -> dict[str, Recording]:
    """Its actions are in hundreds of pixels, and an episode's last, never taken, may be NaN."""
    file = open_hdf5(path)
    if lacking := [
        key for key in ("ep_len", "ep_offset", "pixels", "action", "state") if key not in file
    ]:
        raise WorldloomError(f"{path}: not stable-worldmodel's Push-T: it has no {lacking[0]}")

    def actions(rows: slice) -> np.ndarray:
        found = 100 * _read(file["action"], rows, path)
        found[-1:] = np.nan_to_num(found[-1:])
        return found

    starts = file["ep_offset"][:]
    return {
        str(number): Recording(
            StoredFrames(
                path, FPS, rows.stop - rows.start, partial(_blocks, file["pixels"], rows, path)
            ),
            actions=Rows(path, partial(actions, rows), names=MOVES.copy),
            states=Rows(path, partial(_read, file["state"], rows, path)),
        )
        for number, rows in enumerate(
            map(slice, starts.tolist(), (starts + file["ep_len"][:]).tolist())
        )
    }
