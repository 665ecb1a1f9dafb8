"""What an object looks like, on the axes that stay the same as it moves."""

from collections.abc import Iterable

import numpy as np
import scipy.linalg
import torch
from torch import Tensor, nn

from worldloom.slots.geometry import CENTRE, EXTENT, group_sums

RINGS = 4
PROFILE = 6 * RINGS
SHRINKAGE = 0.01  # added to the variance within tracks, of inputs whose variance is 1


def colour_profiles(frames: np.ndarray, labels: np.ndarray, geometry: np.ndarray) -> np.ndarray:
    """(T, N, PROFILE): the mean and spread of each mask's colours, in rings about its centre.

    `labels` (T, H, W) index `geometry` (T, N, G), whose last slot is the background.
    """
    count, slots = geometry.shape[:2]
    frame, row, column = np.nonzero(labels < slots - 1)
    slot = labels[frame, row, column]
    positions = (np.stack([column, row], 1) + 0.5) / labels.shape[:0:-1]
    distances = np.linalg.norm(positions - geometry[frame, slot, CENTRE], axis=1)
    ring = np.minimum(RINGS * distances / geometry[frame, slot, EXTENT], RINGS - 1).astype(int)
    colours = frames[frame, row, column].astype(float)
    values = np.c_[np.ones(len(colours)), colours, colours**2]
    sums = group_sums((frame * slots + slot) * RINGS + ring, values, count * slots * RINGS)
    sums = sums.reshape(count, slots, RINGS, -1)
    whole = sums.sum(2, keepdims=True)
    sums += whole / np.maximum(whole[..., :1], 1)  # a ring that is out of view is as the whole
    means, squares = np.split(sums[..., 1:] / np.maximum(sums[..., :1], 1e-9), 2, -1)
    spreads = np.sqrt(np.maximum(squares - means**2, 0))
    return np.concatenate([means, spreads], -1, dtype=np.float32).reshape(count, slots, PROFILE)


class SteadyAxes(nn.Module):
    """A projection on the axes that differ most between tracks and least along them.

    This is linear discriminant analysis with each track as a class, so it needs no labels. It drops
    the position code of a learned slot, which geometry gives better.
    """

    centre: Tensor
    basis: Tensor

    def __init__(self, inputs: int, axes: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(inputs))
        self.register_buffer("basis", torch.eye(inputs, axes))

    def fit(self, tracks: Iterable[np.ndarray]) -> None:
        """Fit to tracks (frames, inputs). Each axis gets a variance of 1."""
        tracks = [track.astype(float) for track in tracks if len(track) > 1]
        if not tracks:
            return
        rows = np.concatenate(tracks)
        scale = rows.std(0) + 1e-6
        deviations = np.concatenate([track - track.mean(0) for track in tracks]) / scale
        within = np.cov(deviations.T) + SHRINKAGE * np.eye(len(scale))
        _, axes = scipy.linalg.eigh(np.cov((rows / scale).T), within)
        basis = axes[:, ::-1][:, : self.basis.shape[1]] / scale[:, None]
        self.centre.copy_(torch.from_numpy(rows.mean(0)))
        self.basis.copy_(torch.from_numpy(basis / ((rows @ basis).std(0) + 1e-3)))

    def forward(self, values: Tensor) -> Tensor:
        with torch.autocast(values.device.type, enabled=False):
            return (values.float() - self.centre) @ self.basis
