"""Latent actions that were made elsewhere, and stored in a table or in a file for each video."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from worldloom.data.sources.arrays import read_npy
from worldloom.data.store.sequences import LazySequence
from worldloom.extensions.fixed_lams.base import FixedLam
from worldloom.extensions.fixed_lams.config import TableConfig
from worldloom.pipeline.errors import WorldloomError
from worldloom.training.hardware import Hardware

COLUMNS = ["episode", "frame_index", "latent_action"]  # as `worldloom label` writes them
STILL_FRAMES = 256  # among which the stillest step is sought


def _episodes(path: Path) -> dict[str, Any]:
    """By episode, its rows or the file that has them."""
    if not path.exists():
        raise WorldloomError(f"{path}: no such file or folder")
    if path.is_dir() and not (path := next(path.glob("latent_actions.parquet"), path)).is_file():
        files = (file for file in path.rglob("*") if file.suffix.lower() == ".npy")
        return {file.relative_to(path).with_suffix("").as_posix(): file for file in files}
    try:
        table = pd.read_parquet(path, columns=COLUMNS)
    except (ValueError, OSError):
        raise WorldloomError(
            f"{path}: is not a Parquet table with the columns {', '.join(COLUMNS)}, nor a folder "
            "with a .npy file for each video"
        ) from None
    groups = table.sort_values("frame_index").groupby(table.episode.astype(str))
    return {str(name): rows for name, rows in groups}


class Table(FixedLam):
    reads_pixels = False

    def __init__(self, config: TableConfig, hardware: Hardware | None = None) -> None:
        self.path = config.path
        self.episodes = cache(_episodes)
        self.width = 0

    def _rows(self, source: str, name: str) -> tuple[Path, np.ndarray]:
        if isinstance(self.path, dict) and source not in self.path:
            raise WorldloomError(f"the table's path has no entry for the source {source}")
        path = Path(self.path[source] if isinstance(self.path, dict) else self.path).expanduser()
        known = self.episodes(path)
        if (rows := known.get(f"{source}/{name}", known.get(name))) is None:
            some = ", ".join(list(known)[:3]) or "none"
            raise WorldloomError(
                f"{path}: has no episode {name} or {source}/{name}. It has {some}."
            )
        if isinstance(rows, Path):
            return rows, read_npy(rows)
        if (np.diff(rows.frame_index) != 1).any() or rows.latent_action.map(np.shape).nunique() > 1:
            raise WorldloomError(f"{path}: {name} needs one latent of one width for each frame")
        return path, np.array(rows.latent_action.tolist())

    def latents(self, record: Mapping[str, Any], frames: LazySequence) -> np.ndarray:
        """Rows may be for each frame of the file, or for each that was kept. A table has no still
        pair, so the step that changes least stands for one."""
        name, stride, steps = record["name"], record.get("stride", 1), len(frames) - 1
        path, rows = self._rows(record["source"], name)
        rows = rows.reshape(len(rows), -1) if rows.size else rows
        if not 0 <= len(rows) - steps <= 1:
            if not 0 <= len(rows) - stride * steps <= stride:
                raise WorldloomError(
                    f"{path}: has {len(rows)} rows for {name}, of which {len(frames)} frames are "
                    f"kept, one in every {stride}"
                )
            rows = rows[::stride]
        rows = rows[:steps].astype(np.float32)
        self.width = self.width or rows.shape[1]
        if rows.shape[1] != self.width or not np.isfinite(rows).all():
            raise WorldloomError(f"{path}: {name} has a latent that is not {self.width} numbers")
        changes = np.abs(np.diff(frames[:STILL_FRAMES].astype(np.int16), axis=0)).mean((1, 2, 3))
        return np.concatenate([rows, rows[[changes.argmin()]]])


def check_table(config: TableConfig, size: tuple[int, int]) -> None:
    for path in config.path.values() if isinstance(config.path, dict) else [config.path]:
        _episodes(Path(path).expanduser())
