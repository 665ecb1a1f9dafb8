"""The inputs of `worldloom generate`, at the world model's frame rate."""

from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from worldloom.cdlam.acwm import SavedAcwmConfig
from worldloom.cdlam.bridge import bridge_folder, load_bridge
from worldloom.cdlam.commands import delayed
from worldloom.cli.labelling.episodes import LATENT
from worldloom.pipeline.errors import WorldloomError
from worldloom.sources.arrays import read_npy
from worldloom.sources.folders import require_file
from worldloom.sources.images import IMAGE_SUFFIXES, read_image
from worldloom.sources.rates import rates_differ, stride_for
from worldloom.sources.video import video_frames
from worldloom.sources.video_headers import probe


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def read_frame(path: Path, index: int) -> np.ndarray:
    """An image, or a video's frame, as RGB."""
    if _is_image(path):
        return cv2.cvtColor(read_image(path), cv2.COLOR_BGR2RGB)
    frame = next(islice(video_frames(path), index, None), None)
    if frame is None:
        raise WorldloomError(f"{path}: has no frame {index}")
    return frame


def row_stride(fps: float | None, frame: Path, model: SavedAcwmConfig) -> int:
    """The rows of a file at `fps` that make one of the model's steps."""
    if not (fps or _is_image(frame)) and rates_differ(rate := probe(frame).fps, model.fps):
        raise WorldloomError(
            f"{frame}: has {rate:.3g} frames a second, and the model {model.fps:.3g}. "
            "Say with --fps which of those the rows are at."
        )
    stride = stride_for(fps, model.fps) if fps else 1
    if fps and rates_differ(fps / stride, model.fps):
        print(f"Warning: the rows are {fps:.3g} a second, and the model's steps {model.fps:.3g}.")
    return stride


def read_labels(path: Path, episode: str | None) -> tuple[np.ndarray, float | None]:
    """One episode's latents from a table that `worldloom label` wrote, and their rate."""
    require_file(path)
    try:
        key = "episode" if "episode" in pq.read_schema(path).names else "episode_index"
        table = pq.read_table(path, columns=[key, "timestamp", LATENT])
    except pa.ArrowException:
        raise WorldloomError(f"{path}: is not a table from `worldloom label`") from None
    owners = table[key].cast(pa.string())
    names = owners.unique().to_pylist()
    if episode not in names and (episode or len(names) != 1):
        raise WorldloomError(
            f"{path}: name one of its {len(names)} episodes with --episode, such as "
            + ", ".join(names[:3])
        )
    rows = table.filter(owners.to_numpy() == (episode or names[0]))
    gaps = np.diff(rows["timestamp"].to_numpy())
    fps = 1 / float(np.median(gaps)) if gaps.size and np.median(gaps) > 0 else None
    return np.array(rows[LATENT].to_pylist(), np.float32), fps


def rows_from(path: Path, rows: np.ndarray, width: int, start: int, least: int = 1) -> np.ndarray:
    if rows.ndim != 2 or rows.shape[1] != width:
        raise WorldloomError(f"{path}: is {rows.shape}, and the model needs (steps, {width})")
    if len(rows) < start + least:
        raise WorldloomError(f"{path}: its {len(rows)} row(s) leave no step after row {start}")
    if not np.isfinite(rows).all():
        raise WorldloomError(f"{path}: row {np.isfinite(rows).all(1).argmin()} is NaN or infinite")
    return rows[start:]


def commanded_latents(
    path: Path, folder: Path, model: SavedAcwmConfig, absolute: bool, start: int, stride: int
) -> np.ndarray:
    bridge = load_bridge(bridge_folder(folder))
    if bridge.config.latent_dim != model.latent_dim:
        raise WorldloomError(f"{folder}: is the bridge of another world model")
    rows = read_npy(path)
    rows_from(path, rows, bridge.config.command_dim, start, 1 + absolute * stride)
    # The commands before the start still act in its first steps, if they are delayed.
    rows = rows[start % stride :]
    if absolute:
        commands = np.diff(rows[::stride], axis=0)
    else:
        commands = np.add.reduceat(rows, np.arange(0, len(rows), stride))
    return bridge(delayed(commands, bridge.config.delay)[start // stride :]).numpy()
