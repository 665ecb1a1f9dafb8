"""What a model's frames show of where its video starts, and of the frames that it was given."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

SMOOTHING = 0.8  # pixels of a thumbnail
BLURS = (0, 0.6, 1, 1.5, 2.2, 3.2)  # that a model's autoencoder may have added
CHANGE = 6  # grey levels: more than compression alters a thumbnail's pixel by
CHANGED_PIXELS = 12  # fewer do not tell two frames apart
JUMP = 2.2  # the factor by which the error grows in one frame where copies end
LONGEST_STILL = 32  # frames of a still start through which an offset is sought


def nearest(positions: np.ndarray) -> np.ndarray:
    return np.floor(positions + 0.5).astype(int)


def common_frames(length: int, rate: float) -> np.ndarray:
    """The reference's frames that a video of `rate` times its rate can be compared at."""
    frames = nearest(np.arange(length) / min(rate, 1))
    return frames[frames < length]


def frames_lacking(true_length: int, length: int, rate: float) -> int:
    """How many more frames a video needs to last as long as the reference. Negative if fewer."""
    return math.floor((true_length - 1) * rate + 0.01) + 1 - length


@dataclass(frozen=True)
class Start:
    """A video seems to lack `offset` frames at its start, or if negative to have as many more."""

    offset: int
    sure: bool


@dataclass(frozen=True)
class Copies:
    """Any context from `least` to `most` of the reference's frames would explain a video."""

    least: int
    most: int


def _prepared(thumbnails: np.ndarray, blur: float, contrast: np.ndarray) -> np.ndarray:
    """Smoothed, and each brought to a mean of 0 and to this `contrast` (3,) of its channels."""
    frames = thumbnails.astype(np.float32)
    for frame in frames:
        cv2.GaussianBlur(frame, (0, 0), math.hypot(SMOOTHING, blur), frame)
        mean, deviation = (part.ravel() for part in cv2.meanStdDev(frame))
        gain = np.clip(contrast / np.maximum(deviation, 1e-3), 0.5, 2)
        cv2.transform(frame, np.c_[np.diag(gain), -gain * mean], frame)
    return frames


def _squared_distances(ones: np.ndarray, others: np.ndarray) -> np.ndarray:
    """(ones, others): the mean over pixels."""
    a, b = ((frames - others[0]).reshape(len(frames), -1) for frames in (ones, others))
    return (np.vecdot(a, a)[:, None] + np.vecdot(b, b) - 2 * a @ b.T) / a.shape[1]


def _squares(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return cv2.transform(np.square(one - other), np.full((1, 3), 1 / 3))


def _gap(one: np.ndarray, other: np.ndarray) -> float:
    """In grey levels, at the spot where two frames differ most: what moves may be small."""
    return math.sqrt(max(cv2.blur(_squares(one, other), (5, 5)).max(), 0))


def _differ(one: np.ndarray, other: np.ndarray) -> bool:
    return bool((_squares(one, other) > CHANGE**2).sum() >= CHANGED_PIXELS)


def _progress(frame: np.ndarray, first: np.ndarray, other: np.ndarray) -> float:
    """Where two frames differ, how far `frame` has gone from the `first` (0) to the `other` (1).

    It is NaN if they do not differ, or if the frame is like neither.
    """
    if not _differ(first, other):
        return math.nan
    changed = _squares(first, other) > CHANGE**2
    gone, step = (frame - first)[changed], (other - first)[changed]
    whole = np.square(step).sum()
    missed = min(np.square(gone).sum(), np.square(gone - step).sum())
    return float((gone * step).sum() / whole) if missed < 0.35 * whole else math.nan


class Timing:
    """Compares thumbnails (T, h, w, 3) of the first frames of a reference and of a model's video,
    whose frame rate is `rate` times the reference's. Colour and sharpness are evened out first."""

    def __init__(self, true: np.ndarray, generated: np.ndarray, rate: float) -> None:
        contrast = cv2.meanStdDev(true[0])[1].ravel()
        self.rate = rate
        self.generated = _prepared(generated, 0, contrast)
        self.true = _prepared(true, 0, contrast)
        closest = true[[_squared_distances(self.generated[:1], self.true).argmin()]]
        errors = [np.abs(_prepared(closest, b, contrast) - self.generated[0]).mean() for b in BLURS]
        if blur := BLURS[np.argmin(errors)]:
            self.true = _prepared(true, blur, contrast)
        self.distances = _squared_distances(self.generated, self.true)

    def _pairs(self, offset: int) -> tuple[np.ndarray, np.ndarray]:
        """The model's frames, and the reference's at the same times."""
        true = common_frames(len(self.true), self.rate)
        own = nearest(true * self.rate - offset)
        held = (own >= 0) & (own < len(self.generated))
        return own[held], true[held]

    def _errors(self, offset: int) -> tuple[float, float]:
        """The mean squared error with this offset and with none, where both can be had."""
        own, true = self._pairs(offset)
        if len(own) < 2:
            return math.inf, math.inf
        if offset > 0 and self.rate <= 1:
            plain = self.distances[own, nearest(own / self.rate).clip(max=len(self.true) - 1)]
        else:
            plain = self.distances[(own + offset).clip(max=len(self.generated) - 1), true]
        return float(self.distances[own, true].mean()), float(plain.mean())

    def _is_shifted_copy(self, offset: int) -> bool:
        """Whether the offset takes away nearly all of the error that the first frame lacks."""
        shifted, plain = self._errors(offset)
        return plain - shifted > max(5 * (shifted - self.distances[0, 0]), 0.25 * shifted, 0.2)

    def start(self, lacking: int) -> Start:
        """An offset is sure if the first frame shows it and so do the lengths, or if it is 1.

        A model that is merely ahead of the truth, or behind it, must not be shifted into place.
        """
        first, true = self.generated[0], self.true
        early = int(self.distances[:, 0].argmin())
        shown = int(self.distances[0].argmin())
        if (
            self.distances[early, 0] < self.distances[0, shown]
            and _progress(true[0], first, self.generated[early]) > 0.7
            and _gap(true[0], first) > JUMP * _gap(true[0], self.generated[early])
            and np.less(*self._errors(-early))
        ):
            return Start(-early, -early == lacking)

        offset = round(shown * self.rate) or 1
        for likely in (1, lacking):  # of frames that look the same, take the likeliest
            frame = round(likely / self.rate)
            if 0 < frame < len(true) and shown and not _differ(true[frame], true[shown]):
                offset = likely
        later = min(shown or math.ceil(1 / self.rate), len(true) - 1)
        progress = _progress(first, true[0], true[later])
        if progress > 0.3 and shown <= 1 < self.rate:  # it may start between two true frames
            offset = max(1, round(min(progress, 1) * self.rate))
            return Start(offset, offset in (1, lacking) and self._is_shifted_copy(offset))
        if progress > 0.3:
            return Start(offset, progress > 0.7 and offset in (1, lacking))

        # The first frame cannot tell while the reference is still, or if it was written twice.
        still = 1
        while still < min(len(true), LONGEST_STILL) and not _differ(true[0], true[still]):
            still += 1
        hidden = range(1, math.ceil(still * self.rate))
        offsets = [*hidden, *[lacking] * (lacking < 0)]
        if copies := [offset for offset in offsets if self._is_shifted_copy(offset)]:
            offset = min(copies, key=lambda offset: self._errors(offset)[0])
            return Start(offset, offset == lacking > 0)
        return Start(0, progress <= 0.3 and lacking <= 0)

    def copies(self, offset: int) -> Copies | None:
        """A copied frame is about as near to the truth as the first is, although the truth has
        moved, and the predictions are suddenly far from it. A good model drifts away gradually.

        None if the video never leaves the truth.
        """
        own, true = self._pairs(offset)
        pairs = zip(self.generated[own], self.true[true], strict=True)
        errors = np.array([max(_gap(*pair), 1) for pair in pairs])
        if len(errors) < 2:
            return None
        counts = np.arange(1, len(errors))
        levels = np.maximum.accumulate(errors)[:-1]
        # The least of three, since a codec may spoil one frame.
        after = np.array([errors[count : count + 3].min() for count in counts])
        second = np.r_[after[1:], 0]
        jumps = np.maximum(after / JUMP, np.minimum(after / 1.5, second / 3)) / levels
        jumps[levels > 3 * errors[0] + 3] = 0
        count = int(counts[jumps.argmax()])
        level = levels[count - 1]
        if jumps.max() > 1 and np.median(errors[count:]) > max(JUMP * level, CHANGE):
            last = self.true[true[count - 1]]
            moves = np.array([_gap(self.true[frame], last) for frame in true[:count]])
            if moves.max() > max(3.5 * level, CHANGE):
                # Frames that look like the last copy may as well be a model that stands still.
                resting = np.flatnonzero(moves > 1.5 * level + 1)[-1] + 1
                return Copies(int(true[resting]) + 1, int(true[count]))
        away = counts[after > JUMP * errors[0] + 3]
        return Copies(1, int(true[away[0]])) if away.size else None
