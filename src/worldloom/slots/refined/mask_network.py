"""Masks at pixel resolution: a pixel says if it is on an object, and votes for its centre."""

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldloom.nn.whole_batch import weighted_mean
from worldloom.slots.geometry import group_sums

OFFSET_UNIT = 8.0  # pixels
MAX_OBJECTS = 15  # in a frame
VOTE_BLUR = 1.2  # cells, each a quarter of a typical radius
MIN_VISIBLE = 0.2  # of a typical object's area


class PixelNetwork(nn.Module):
    """A small convolutional network, which treats every place in the frame alike."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, width // 2, 4, 2, 1)
        self.down = nn.Conv2d(width // 2, width, 4, 2, 1)
        self.context = nn.ModuleList(
            nn.Conv2d(width, width, 3, padding=gap, dilation=gap) for gap in (1, 2, 3, 1)
        )
        self.up = nn.Conv2d(width, 2 * width, 1)
        self.merge = nn.Conv2d(width // 2, width // 2, 3, padding=1)
        self.head = nn.Conv2d(width // 2, outputs * 4, 1)

    def forward(self, frames: Tensor) -> Tensor:
        """Frames (B, H, W, 3) uint8 to (B, outputs, H, W)."""
        fine = F.relu(self.stem((frames.permute(0, 3, 1, 2) - 100.0) / 50))
        coarse = F.relu(self.down(fine))
        for layer in self.context:
            coarse = coarse + F.relu(layer(coarse))
        fine = F.relu(self.merge(fine + F.pixel_shuffle(self.up(coarse), 2)))
        return F.pixel_shuffle(self.head(fine).float(), 2)


class MaskNetwork(PixelNetwork):
    radius: Tensor

    def __init__(self, width: int) -> None:
        super().__init__(width, 3)
        self.register_buffer("radius", torch.ones(()))  # of a typical object, in pixels

    def forward(self, frames: Tensor) -> Tensor:
        """Frames (B, H, W, 3) uint8 to (B, 3, H, W): a logit, then the offset in pixels."""
        outputs = super().forward(frames)
        return torch.cat([4 * outputs[:, :1], OFFSET_UNIT * outputs[:, 1:]], 1)

    def loss(
        self, frames: Tensor, objects: Tensor, offsets: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """For a batch of the parts of `collages.Example`."""
        outputs = self(frames)
        mask = F.binary_cross_entropy_with_logits(
            outputs[:, 0], (objects > 0).float(), (objects >= 0).float()
        )
        known = offsets[..., 0].isfinite()
        errors = (outputs[:, 1:].permute(0, 2, 3, 1) - offsets.nan_to_num()).abs().sum(-1)
        offset = weighted_mean(errors, known)
        return mask + offset / OFFSET_UNIT, {"mask": mask, "offset": offset}


def _peaks(votes: np.ndarray, size: tuple[int, ...], radius: float) -> np.ndarray:
    """The peaks (K, 2) on which enough votes (n, 2) agree, the most agreed first."""
    cell, margin = radius / 4, 1.5 * radius
    shape = [int((side + 2 * margin) / cell) + 1 for side in size]
    x, y = ((votes + margin) / cell).astype(int).clip(0, [shape[1] - 1, shape[0] - 1]).T
    cast = np.bincount(y * shape[1] + x, minlength=shape[0] * shape[1]).reshape(shape)
    counts = cv2.GaussianBlur(cast.astype(np.float32), (5, 5), VOTE_BLUR)
    counts = counts * 2 * np.pi * VOTE_BLUR**2  # so that votes in one cell count fully
    highest = counts >= cv2.dilate(counts, np.ones((7, 7), np.uint8))
    found = np.argwhere(highest & (counts > 0.5 * MIN_VISIBLE * np.pi * radius**2))
    found = found[np.argsort(-counts[tuple(found.T)], kind="stable")]
    peaks = (found[:MAX_OBJECTS, ::-1] + 0.5) * cell - margin
    repeated = np.tril(np.linalg.norm(peaks[:, None] - peaks, axis=2) < radius, -1).any(1)
    return peaks[~repeated]


def instances(outputs: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """From one frame's outputs (3, H, W): each pixel's object (H, W) uint8, and the centres.

    The background is MAX_OBJECTS. Centres, by label, are shares of the frame's sides. They are
    those of whole objects, so they can lie outside it.
    """
    size = outputs.shape[1:]
    labels = np.full(size, MAX_OBJECTS, np.uint8)
    centres = np.zeros((MAX_OBJECTS + 1, 2), np.float32)
    rows, columns = np.nonzero(outputs[0] > 0)
    votes = np.stack([columns, rows], 1) + 0.5 + outputs[1:, rows, columns].T
    peaks = _peaks(votes, size, radius)
    if not len(peaks):
        return labels, centres
    distances = np.abs((votes @ [1, 1j])[:, None] - peaks @ [1, 1j])
    nearest = distances.argmin(1)
    distance = distances.min(1)
    near = distance < radius
    areas = np.bincount(nearest, near, len(peaks))
    kept = near & (areas[nearest] > MIN_VISIBLE * np.pi * radius**2)
    labels[rows[kept], columns[kept]] = nearest[kept]
    weights = np.exp(-np.square(2.5 * distance / radius))[:, None]
    sums = group_sums(nearest, np.c_[weights * votes, weights], len(centres))
    return labels, sums[:, :2] / np.maximum(sums[:, 2:], 1e-9) / size[::-1]
