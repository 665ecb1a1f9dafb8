"""Masks at pixel resolution, and giving each object one slot for a whole video."""

from dataclasses import dataclass, field

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn

from worldloom.encoders.geometry import CENTRE, EXTENT, group_sums, is_present
from worldloom.training.whole_batch import weighted_mean

OFFSET_UNIT = 8.0  # pixels
MAX_OBJECTS = 15  # in a frame
VOTE_BLUR = 1.2  # cells, each a quarter of a typical radius
MIN_VISIBLE = 0.2  # of a typical object's area

# A detection joins a track if its distance from where that was heading, in radii, plus its
# difference in colour, in this unit of 255, is under MAX_COST.
COLOUR_UNIT, MAX_COST = 30.0, 4.0
MAX_COASTING = 3  # frames for which a lost track is taken to move on
MIN_FRAMES = 2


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
        """For a batch of the parts of `collages.Example`.

        L = BCE(logit, object) + mean ‖predicted offset - offset‖₁ / OFFSET_UNIT. The first is a
        mean over all pixels, in which an unknown one adds 0, and the second over known offsets.
        """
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


@dataclass
class _Track:
    """`members` holds the frame and the index of each detection."""

    position: np.ndarray
    colour: np.ndarray
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(2))
    members: list[tuple[int, int]] = field(default_factory=list)

    def gap(self, frame: int) -> int:
        return frame - self.members[-1][0]

    def expected(self, frame: int) -> np.ndarray:
        return self.position + self.velocity * min(self.gap(frame), MAX_COASTING)

    def extend(self, frame: int, index: int, position: np.ndarray, colour: np.ndarray) -> None:
        self.velocity = (position - self.position) / self.gap(frame)
        self.position = position
        self.colour = (self.colour + colour) / 2
        self.members.append((frame, index))


def _follow(geometry: np.ndarray, colours: np.ndarray, radius: float) -> list[_Track]:
    tracks: list[_Track] = []
    active: list[_Track] = []
    for frame, present in enumerate(is_present(geometry)):
        found = np.flatnonzero(present)
        positions, seen = geometry[frame, found, CENTRE], colours[frame, found]
        # A track that has left the picture is over, so that a newcomer cannot inherit it.
        active = [
            track
            for track in active
            if track.gap(frame) <= MAX_COASTING or np.abs(track.expected(frame) - 0.5).max() < 0.5
        ]
        costs = np.zeros((len(active), len(found)))
        for row, track in zip(costs, active, strict=True):
            row += np.linalg.norm(positions - track.expected(frame), axis=1) / radius
            row += np.linalg.norm(seen - track.colour, axis=1) / COLOUR_UNIT
            row += 0.5 * (track.gap(frame) > 1)
        new = set(range(len(found)))
        for row, column in zip(*linear_sum_assignment(costs.clip(max=MAX_COST)), strict=True):
            if costs[row, column] < MAX_COST:
                active[row].extend(frame, found[column], positions[column], seen[column])
                new.remove(column)
        born = [_Track(positions[i], seen[i], members=[(frame, found[i])]) for i in sorted(new)]
        tracks += born
        active += born
    return tracks


def assign_slots(
    geometry: np.ndarray, colours: np.ndarray, radius: float, slots: int
) -> np.ndarray:
    """The slot (T, K) of each detection, from its geometry (T, K, G) and mean colour (T, K, 3).

    `radius` is a typical object's, in frame widths. The largest and longest tracks are placed
    first. Two share a slot only if none is free and their times do not overlap. A detection that
    gets none has the last slot, which is the background.
    """
    owners = np.full(geometry.shape[:2], slots - 1, np.uint8)
    taken = np.zeros((slots - 1, len(geometry)), bool)
    tracks = [np.transpose(track.members) for track in _follow(geometry, colours, radius)]
    for frames, indices in sorted(tracks, key=lambda t: -geometry[t[0], t[1], EXTENT].sum()):
        span = slice(frames[0], frames[-1] + 1)
        free = np.flatnonzero(~taken[:, span].any(1))
        if len(free) and len(frames) >= min(MIN_FRAMES, len(geometry)):
            slot = free[taken[free].sum(1).argmin()]
            owners[frames, indices] = slot
            taken[slot, span] = True
    return owners
