"""Square patches around points: sampling, comparing and aligning them.

Positions are complex numbers, x + iy, so that a rotation and a scale are one multiplication.
"""

from typing import NamedTuple

import cv2
import numpy as np

from worldloom.evaluation.fdce.flow import sample

SIDE = 13  # samples
SPACING = 2.5  # pixels between them
RADIUS = SPACING * (SIDE // 2)
_AXIS = np.linspace(-RADIUS, RADIUS, SIDE)
OFFSETS = (_AXIS + 1j * _AXIS[:, None]).ravel().astype(np.complex64)
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
# In grey levels: what compression alone changes, a difference within a patch that suggests another
# surface, and a change of one sample that suggests that something covers it.
NOISE = 2
OTHER_SURFACE = 20
COVERED = 35
PATTERN = 0.7  # the power of a correlation in a likeness: a surface that bends loses some of it
ITERATIONS = 2
# Alignment weighs a patch as this many independent samples, against a guess that is good to a
# pixel in position and to 5% in rotation and scale.
EVIDENCE = 20
PRIOR = np.array([1, 1, 0.05**-2, 0.05**-2], np.float32)


def _bell(width: float) -> np.ndarray:
    weights = np.exp(-0.5 * np.abs(OFFSETS / (width * RADIUS)) ** 2)
    return weights / weights.sum()


WIDE = _bell(0.8)
CENTRE = _bell(0.35)


def as_complex(pairs: np.ndarray) -> np.ndarray:
    """(..., 2) to (...)."""
    return np.ascontiguousarray(pairs, np.float32).view(np.complex64)[..., 0]


def as_pairs(positions: np.ndarray) -> np.ndarray:
    """(...) to (..., 2)."""
    return np.ascontiguousarray(positions, np.complex64)[..., None].view(np.float32)


class Poses(NamedTuple):
    """N patches' centres, and each one's rotation and scale since the first frame."""

    centres: np.ndarray
    turns: np.ndarray

    def read(self, image: np.ndarray, shifts: np.ndarray | float = 0) -> np.ndarray:
        """The patches of an image (H, W) or (H, W, C), as (N, SIDE²) or (N, SIDE², C) floats."""
        places = self.centres[:, None] + self.turns[:, None] * OFFSETS + shifts
        return sample(image, as_pairs(places)).astype(np.float32, copy=False)

    def towards(self, other: "Poses", share: np.ndarray) -> "Poses":
        return Poses(
            *(own + share * (theirs - own) for own, theirs in zip(self, other, strict=True))
        )


def _squared_differences(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    difference = first - second
    return np.einsum("npc,npc->np", difference, difference) / 3


def colour_error(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(N,): the weighted RMS difference of RGB patches, in grey levels."""
    return np.sqrt(np.vecdot(_squared_differences(first, second), weights))


def _centred(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return values - np.vecdot(values, weights)[..., None]


def _deviation(centred: np.ndarray, weights: np.ndarray, floor: float) -> np.ndarray:
    return np.sqrt(np.vecdot(centred * centred, weights) + floor**2)


class Templates:
    """RGB patches (N, SIDE², 3) to be found again. `support` (N, SIDE²) is where they may count.

    Samples that are coloured as the centre count most, as they probably move with it.
    """

    def __init__(self, colours: np.ndarray, support: np.ndarray) -> None:
        self.colours = colours
        self.centre = support * CENTRE / np.vecdot(support, CENTRE)[:, None]
        self.greys = colours @ LUMA
        unlike = _squared_differences(colours, colours[:, [SIDE**2 // 2]]) / OTHER_SURFACE**2
        weights = support * WIDE / (1 + unlike)
        self.weights = weights / weights.sum(1, keepdims=True)
        self._centred = _centred(self.greys, self.weights)
        down, across = np.gradient(self.greys.reshape(-1, SIDE, SIDE), SPACING, axis=(1, 2))
        by_shift = (across + 1j * down).reshape(len(colours), -1)
        by_turn = by_shift * OFFSETS.conj()
        jacobian = np.stack([by_shift.real, by_shift.imag, by_turn.real, by_turn.imag], 1)
        self._jacobian = _centred(jacobian, self.weights[:, None])

    def correlation(self, greys: np.ndarray) -> np.ndarray:
        """(N,) in -1..1, with grey patches. Two that are both flat agree."""
        centred = _centred(greys, self.weights)
        covariance = np.vecdot(centred * self._centred, self.weights) + NOISE**2
        ours = _deviation(self._centred, self.weights, NOISE)
        return covariance / (ours * _deviation(centred, self.weights, NOISE))

    def unchanged(self, patches: np.ndarray) -> np.ndarray:
        """(N, SIDE²) in 0..1: which samples of RGB patches have kept their colour."""
        return 1 / (1 + (_squared_differences(patches, self.colours) / COVERED**2) ** 2)

    def tint(self, patches: np.ndarray) -> np.ndarray:
        """(N,) in grey levels: how far the mean colour at the centre of RGB patches has changed."""
        return np.sqrt((np.einsum("np,npc->nc", self.centre, patches - self.colours) ** 2).mean(1))

    def likeness(self, patches: np.ndarray) -> np.ndarray:
        """(N,) in 0..1: RGB patches must keep their colours at the centre, and their pattern."""
        kept = np.vecdot(self.unchanged(patches), self.centre)
        return kept * np.maximum(self.correlation(patches @ LUMA), 0) ** PATTERN

    def aligned(self, image: np.ndarray, guesses: Poses) -> Poses:
        """Lucas-Kanade on an RGB image, with a prior: a poor or flat match stays at its guess.

        Samples of another colour hardly count, so that the edge of an occluder does not push.
        """
        change = np.zeros((len(self.greys), 4), np.float32)
        poses = guesses
        for _ in range(ITERATIONS):
            seen = poses.read(image)
            uncovered = self.weights / (1 + _squared_differences(seen, self.colours) / COVERED**2)
            shares = uncovered / uncovered.sum(1, keepdims=True)
            residuals = _centred(seen @ LUMA - self.greys, shares)
            variance = _deviation(residuals, shares, NOISE)[:, None] ** 2
            robust = 2 * EVIDENCE * uncovered / (variance + residuals**2)
            weighted = self._jacobian * robust[:, None]
            hessian = weighted @ self._jacobian.mT + np.diag(PRIOR)
            gradient = weighted @ residuals[..., None] + (PRIOR * change)[..., None]
            change -= np.linalg.solve(hessian, gradient)[..., 0]
            shift, turn = as_complex(change.reshape(-1, 2, 2)).T
            poses = Poses(guesses.centres + guesses.turns * shift, guesses.turns * (1 + turn))
        return poses

    def best_place(self, image: np.ndarray, index: int) -> complex:
        """Where in a whole grey image one template fits best, to about a pixel."""
        coarse = cv2.resize(
            image, None, fx=1 / SPACING, fy=1 / SPACING, interpolation=cv2.INTER_AREA
        )
        errors = cv2.matchTemplate(coarse, self.greys[index].reshape(SIDE, SIDE), cv2.TM_SQDIFF)
        corner = complex(*cv2.minMaxLoc(errors)[2])
        return corner * SPACING + (SIDE * SPACING - 1) / 2 * (1 + 1j)
