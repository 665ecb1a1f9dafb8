"""`worldloom generate`: a video from a frame, and actions at the world model's frame rate."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import av
import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from worldloom.cdlam.acwm import SavedBaseAcwmConfig
from worldloom.cdlam.bridge import FromCommands, require_known_lam
from worldloom.data.sources.actions.columns import with_wraps
from worldloom.data.sources.actions.kinds import STATES, commands_from, delayed, is_target, joined
from worldloom.data.sources.arrays import read_npy
from worldloom.data.sources.folders import require_file
from worldloom.data.sources.images import IMAGE_SUFFIXES, read_image
from worldloom.data.sources.lerobot.reader import read_info
from worldloom.data.sources.lerobot.tables import cells, episode_name, find_episodes
from worldloom.data.sources.recordings import side_by_side
from worldloom.data.sources.timelines import rates_differ, stride_for
from worldloom.data.sources.video import video_frames
from worldloom.data.sources.video_headers import probe
from worldloom.data.store.checkpoints import load_one_of
from worldloom.data.store.folders import require_apart, staged_file
from worldloom.data.store.video_files import write_video
from worldloom.extensions.true_commands import load_bridge
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.systems import every_model
from worldloom.recipes.cdlam.labelling.episodes import LATENT
from worldloom.recipes.cdlam.labelling.output import TABLE
from worldloom.recipes.cdlam.paths import bridge_folder
from worldloom.training.hardware import device_named

MARK = "Made by worldloom generate"  # the MP4's comment
USUAL_FPS = 10  # for a checkpoint that does not say
IMPLAUSIBLE = 10  # standard deviations of the commands that a bridge was fitted to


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


def row_stride(fps: float | None, frame: Path, model: SavedBaseAcwmConfig) -> int:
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


def require_replaceable(out: Path) -> None:
    """Only an earlier result is replaced: any other video may be the user's own data."""
    if not out.exists():
        return
    with suppress(av.FFmpegError), av.open(out) as container:
        if container.metadata.get("comment") == MARK:
            return
    raise WorldloomError(
        f"{out}: is there already, and `worldloom generate` did not mark it as its own. Name "
        "another file, or delete this one."
    )


def _chosen(path: Path, names: Sequence[str], episode: str | None) -> str:
    if episode not in names and (episode or len(names) != 1):
        raise WorldloomError(
            f"{path}: name one of its {len(names)} episodes with --episode, such as "
            + ", ".join(names[:3])
        )
    return episode or names[0]


def _as_rows(path: Path, values: list[Any] | None) -> np.ndarray:
    if values is None:
        raise WorldloomError(f"{path}: has no {LATENT}, so `worldloom label` did not write it")
    return side_by_side(path, {LATENT: values})


def _read_lerobot(root: Path, episode: str | None) -> tuple[np.ndarray, float]:
    info = read_info(root)
    places = {episode_name(n): place for n, place in find_episodes(root, info).places.items()}
    name = episode_name(int(episode)) if episode and episode.isdecimal() else episode
    path, rows = places[_chosen(root, list(places), name)]
    return _as_rows(path, cells(path, LATENT, rows)), info["fps"]


def _read_table(path: Path, episode: str | None) -> tuple[np.ndarray, float | None]:
    require_file(path)
    try:
        key = "episode" if "episode" in pq.read_schema(path).names else "episode_index"
        table = pq.read_table(path, columns=[key, "timestamp", LATENT])
    except pa.ArrowException:
        raise WorldloomError(f"{path}: is not a table from `worldloom label`") from None
    owners = table[key].cast(pa.string())
    rows = table.filter(owners.to_numpy() == _chosen(path, owners.unique().to_pylist(), episode))
    gaps = np.diff(rows["timestamp"].to_numpy())
    fps = 1 / float(np.median(gaps)) if gaps.size and np.median(gaps) > 0 else None
    return _as_rows(path, rows[LATENT].to_pylist()), fps


def read_latents(
    path: Path, episode: str | None, fps: float | None
) -> tuple[np.ndarray, float | None]:
    """Latents and their rate: a .npy file's at `fps`, or an episode's from what `label` wrote."""
    if (path / "meta/info.json").is_file():
        return _read_lerobot(path, episode)
    if path.is_dir():
        return _read_table(path / TABLE, episode)
    if path.suffix.lower() == ".parquet":
        return _read_table(path, episode)
    return read_npy(path), fps


def rows_from(path: Path, rows: np.ndarray, width: int, start: int, least: int = 1) -> np.ndarray:
    if rows.ndim != 2 or rows.shape[1] != width:
        raise WorldloomError(f"{path}: is {rows.shape}, and the model needs (steps, {width})")
    if len(rows) < start + least:
        raise WorldloomError(f"{path}: its {len(rows)} row(s) leave no step after row {start}")
    if not np.isfinite(rows).all():
        raise WorldloomError(f"{path}: row {np.isfinite(rows).all(1).argmin()} is NaN or infinite")
    return rows[start:]


def _require_changes(path: Path, rows: np.ndarray, bridge: FromCommands) -> None:
    """Refuse targets that were given as changes, where most lie far beyond any trained on."""
    kinds = bridge.config.kinds
    moving = [c for c, kind in enumerate(kinds) if is_target(kind) and rows[:, c].any()]
    sizes = np.median(np.abs(rows), 0) / bridge.commands.std.numpy()
    if 2 * (sizes[moving] > IMPLAUSIBLE).sum() > len(moving):
        raise WorldloomError(
            f"{path}: its rows are over {IMPLAUSIBLE} times the robot's usual step. If they are "
            "targets, add --absolute. If they are changes, make them smaller."
        )


def _commands(
    path: Path, rows: np.ndarray, bridge: FromCommands, absolute: bool, stride: int
) -> np.ndarray:
    """A command for every `stride` of a file's rows (T, A)."""
    kinds = bridge.config.kinds or ("relative",) * rows.shape[1]
    has_targets = any(map(is_target, kinds))
    if absolute:
        # For a robot that takes only moves, the file's targets stand for those.
        known = [kind if has_targets or kind in STATES else "position" for kind in kinds]
        return commands_from(rows, with_wraps(known, rows), stride)
    if has_targets:
        _require_changes(path, rows, bridge)
        return joined(rows, kinds, stride)
    return joined(commands_from(np.r_[rows, rows[-1:]], kinds), kinds, stride)


def commanded_latents(
    path: Path, folder: Path, model: SavedBaseAcwmConfig, absolute: bool, start: int, stride: int
) -> np.ndarray:
    bridge = load_bridge(bridge_folder(folder))
    config = bridge.config
    require_known_lam(config, folder)
    if config.latent_dim != model.latent_dim:
        raise WorldloomError(f"{folder}: is the bridge of another world model")
    rows = read_npy(path)
    rows_from(path, rows, config.command_dim, start, 1 + absolute * stride)
    # The commands before the start still act in its first steps, if they are delayed.
    commands = _commands(path, rows[start % stride :].astype(np.float32), bridge, absolute, stride)
    commands = delayed(commands, config.delay, config.kinds or ["relative"])
    return bridge(commands[start // stride :]).numpy()


class Actions(NamedTuple):
    """The options of `worldloom generate` that say what drives the video."""

    latents: Path | None
    commands: Path | None
    bridge: Path | None
    absolute: bool
    episode: str | None
    start: int
    steps: int | None
    fps: float | None

    def as_latents(self, frame: Path, model: SavedBaseAcwmConfig) -> np.ndarray:
        if self.latents and not (self.commands or self.bridge or self.absolute):
            rows, rate = read_latents(self.latents, self.episode, self.fps)
            stride = row_stride(rate, frame, model)
            latents = rows_from(self.latents, rows, model.latent_dim, self.start)[::stride]
        elif self.commands and self.bridge and not (self.latents or self.episode):
            stride = row_stride(self.fps, frame, model)
            latents = commanded_latents(
                self.commands, self.bridge, model, self.absolute, self.start, stride
            )
        else:
            raise WorldloomError("give either --latents, or --commands with --bridge")
        return latents[: self.steps]


def write_generated(
    frame: Path, out: Path, model: Path, actions: Actions, seed: int, device: str
) -> int:
    """Returns the number of frames after the first."""
    if out.suffix.lower() != ".mp4":
        raise WorldloomError(f"{out}: name an .mp4 file")
    require_apart(out, frame, model, actions.bridge, actions.commands)
    require_replaceable(out)
    acwm = load_one_of(model, *every_model("cdlam.pretrain.acwm")).to(device_named(device))
    latents = actions.as_latents(frame, acwm.config)
    first = acwm.config.fitted(read_frame(frame, actions.start))
    video = np.concatenate([first[None], acwm.rollout(first, latents, seed)])
    with staged_file(out) as path:
        write_video(path, video, acwm.config.fps or USUAL_FPS, comment=MARK)
    return len(video) - 1
