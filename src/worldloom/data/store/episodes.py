"""The episode store, as users see it."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from worldloom.data.store.sequences import LazySequence, SequenceStore
from worldloom.pipeline.errors import WorldloomError

Frames = np.ndarray | LazySequence


@dataclass(frozen=True, eq=False)
class Episode:
    """One video. `frames` is (T, H, W, 3) uint8 RGB, read on slicing; `actions` has T rows."""

    name: str
    frames: LazySequence
    actions: np.ndarray | None
    caption: str | None
    fps: float | None = None


def _episode(store: SequenceStore, record: dict[str, Any]) -> Episode:
    name = record["name"]
    frames = store.sequence(name, "frames")
    frames.fps = record.get("fps")
    actions = store.sequence(name, "actions")[:] if store.has(name, "actions") else None
    return Episode(name, frames, actions, record.get("caption"), frames.fps)


def open_episodes(path: str | PathLike[str]) -> list[Episode]:
    """The episodes of a store written by `worldloom ingest` or by a `decode` stage."""
    store = SequenceStore(Path(path).expanduser(), "episodes")
    return [_episode(store, record) for record in store.records]


def open_slots(path: str | PathLike[str]) -> dict[str, LazySequence]:
    """By episode, the slots (T, N, D) that `worldloom slots` or a `slots` stage wrote."""
    store = SequenceStore(Path(path).expanduser(), "slots")
    return {name: store.sequence(name, "slots") for name in store.names()}


def require_frames(frames: Frames) -> None:
    if frames.ndim != 4 or frames.shape[3] != 3 or frames.dtype != np.uint8 or not len(frames):
        raise WorldloomError(
            f"frames must be (T, H, W, 3) uint8, not {frames.shape} {frames.dtype}"
        )
