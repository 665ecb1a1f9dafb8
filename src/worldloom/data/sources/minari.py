"""Minari's data sets: `data/metadata.json`, beside `main_data.hdf5` or a folder for each episode.

An episode has one observation more than it has actions. Its images may be JPEG files.
"""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.dataset

from worldloom.data.sources.arrays import open_hdf5
from worldloom.data.sources.folders import natural_order
from worldloom.data.sources.images import decode_rgb
from worldloom.data.sources.recordings import (
    ReadOptions,
    Recording,
    Rows,
    StoredFrames,
    assumed_fps,
    choose_camera,
    side_by_side,
)
from worldloom.pipeline.errors import WorldloomError

METADATA, HDF5_FILE = "metadata.json", "main_data.hdf5"
OBSERVATIONS = "observations"
BLOCK_FRAMES = 128
DAMAGED = (OSError, LookupError, ValueError, TypeError, AttributeError, pa.ArrowException)


def is_minari(folder: Path) -> bool:
    has_episodes = (folder / HDF5_FILE).exists() or (folder / "0" / METADATA).exists()
    return has_episodes and (folder / METADATA).is_file()


def _image_shapes(space: dict[str, Any], key: str = OBSERVATIONS) -> dict[str, list[int]]:
    """By the path of keys, joined by slashes, of each observation that is an 8-bit image."""
    if space["type"] == "Dict":
        inner = (_image_shapes(own, f"{key}/{name}") for name, own in space["subspaces"].items())
        return {path: shape for found in inner for path, shape in found.items()}
    shape = space.get("shape", [])
    is_image = space.get("dtype") == "uint8" and len(shape) >= 2 and shape[2:] in ([], [1], [3])
    return {key: shape} if is_image else {}


class _Episodes:
    """Either kind of storage. A `key` is a path within an episode."""

    def __init__(self, folder: Path, kind: str) -> None:
        self.kind = kind
        self.path = folder / HDF5_FILE if kind == "hdf5" else folder

    def _table(self, episode: str) -> Any:
        files = sorted((self.path / episode).glob("part-*"), key=lambda f: natural_order(f.name))
        return pyarrow.dataset.dataset(list(map(str, files)), format=self.kind)

    def lengths(self) -> dict[str, int]:
        """Each episode's number of observations."""
        if self.kind == "hdf5":
            with open_hdf5(self.path) as file:
                return {name: len(file[name]["rewards"]) + 1 for name in file}
        names = (path.parent.name for path in self.path.glob(f"*/{METADATA}"))
        return {name: self._table(name).count_rows() for name in names}

    def blocks(self, episode: str, key: str) -> Iterator[Any]:
        try:
            if self.kind == "hdf5":
                with open_hdf5(self.path) as file:
                    rows = file[f"{episode}/{key}"]
                    yield from (
                        rows[n : n + BLOCK_FRAMES] for n in range(0, len(rows), BLOCK_FRAMES)
                    )
                return
            columns = {"rows": pyarrow.dataset.field(*key.split("/"))}
            for batch in self._table(episode).to_batches(columns=columns, batch_size=BLOCK_FRAMES):
                yield batch["rows"].to_numpy(zero_copy_only=False)
        except DAMAGED as error:
            raise WorldloomError(f"{self.path}: {key} of {episode} is damaged: {error}") from None


def _frames(episodes: _Episodes, name: str, key: str, shape: list[int]) -> Iterator[np.ndarray]:
    def frame(row: Any) -> np.ndarray:
        # HDF5 keeps a JPEG file as a row of bytes, and Arrow keeps plain pixels as one.
        if isinstance(row, bytes) or (episodes.kind == "hdf5" and row.ndim == 1):
            return decode_rgb(bytes(row), f"{episodes.path}: a frame of {name}")
        if row.size != np.prod(shape):
            raise WorldloomError(f"{episodes.path}: the frames of {name} are not {tuple(shape)}")
        return np.broadcast_to(np.atleast_3d(row.reshape(shape)), (*shape[:2], 3))

    return (np.stack(list(map(frame, block))) for block in episodes.blocks(name, key) if len(block))


def _actions(episodes: _Episodes, name: str, length: int) -> np.ndarray:
    """The last frame has no action of its own, and repeats the one before."""
    rows = [row for block in episodes.blocks(name, "actions") for row in block][: length - 1]
    return side_by_side(episodes.path, {"actions": rows + rows[-1:]})


def read_minari(folder: Path, options: ReadOptions) -> dict[str, Recording]:
    try:
        metadata = json.loads((folder / METADATA).read_bytes())
        shapes = _image_shapes(json.loads(metadata["observation_space"]))
        game = json.loads(metadata.get("env_spec") or "{}").get("id")
        episodes = _Episodes(folder, metadata.get("data_format", "hdf5"))
        lengths = episodes.lengths()
    except (*DAMAGED, RecursionError) as error:
        raise WorldloomError(f"{folder}: is not a whole Minari data set: {error!r}") from None
    if not shapes:
        raise WorldloomError(f"{folder}: its observations have no 8-bit image, in RGB or grey")
    cameras = choose_camera(folder, options.camera, list(shapes))
    fps, key = assumed_fps(folder, options), cameras[0]
    return {
        f"episode_{name.removeprefix('episode_')}": Recording(
            StoredFrames(
                episodes.path,
                fps,
                lengths[name],
                partial(_frames, episodes, name, key, shapes[key]),
            ),
            actions=Rows(episodes.path, partial(_actions, episodes, name, lengths[name])),
            cameras=cameras,
            game=game,
        )
        for name in sorted(lengths, key=natural_order)
    }
