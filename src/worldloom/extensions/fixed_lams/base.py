"""What the LAMs that are not trained here share. They read videos as those were decoded."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from worldloom.cdlam.lam import PAIRS_AT_ONCE, in_runs
from worldloom.data.store.sequences import LazySequence
from worldloom.extensions.fixed_lams.config import FlowConfig

AXES = "axes.npy"
Frames = np.ndarray | LazySequence


class FixedLam:
    """A subclass has `encode`. Frames are (n, H, W, 3) uint8."""

    reads_pixels = True  # so the audit can show it pairs of its own

    def fit(self, videos: Iterable[Frames], folder: Path) -> None:
        """Learn what needs no labels from some training videos, and keep that in `folder`."""

    def restore(self, folder: Path) -> None:
        """Read what `fit` kept."""

    def encode(self, frames: Frames) -> np.ndarray:
        """The latents (n - 1, Z) between consecutive frames."""
        raise NotImplementedError

    def between(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The latents (n, Z) of separate pairs."""
        return np.concatenate([self.encode(pair) for pair in np.stack([first, second], 1)])

    def latents(self, record: Mapping[str, Any], frames: LazySequence) -> np.ndarray:
        """(T, Z) for a decoded episode. The last row is a still pair's."""
        return np.concatenate([self.encode(frames), self.between(frames[-1:], frames[-1:])])


class Control(FixedLam):
    """The main axes of some measure of change. They are not centred, so a still pair gives 0."""

    def __init__(self, config: FlowConfig) -> None:
        self.config = config

    def changes(self, frames: np.ndarray) -> np.ndarray:
        """(n - 1, D)."""
        raise NotImplementedError

    def fit(self, videos: Iterable[Frames], folder: Path) -> None:
        rows = np.concatenate([self.changes(frames[: PAIRS_AT_ONCE + 1]) for frames in videos])
        axes = torch.linalg.svd(torch.from_numpy(rows).float(), full_matrices=False).Vh
        np.save(folder / AXES, axes[: self.config.latent_dim].T.numpy())
        self.restore(folder)

    def restore(self, folder: Path) -> None:
        self.axes = np.load(folder / AXES)

    def encode(self, frames: Frames) -> np.ndarray:
        runs = in_runs(len(frames) - 1, PAIRS_AT_ONCE)
        blocks = (self.changes(frames[run.start : run.stop + 1]) for run in runs)
        return np.concatenate([block.astype(np.float32) @ self.axes for block in blocks])
