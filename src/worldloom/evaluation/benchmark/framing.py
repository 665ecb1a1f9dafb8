"""Which part of a model's frame shows the reference's picture."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from worldloom.evaluation.benchmark.footage import Box, Size, cropped
from worldloom.pipeline.errors import WorldloomError

# Left, top, right and bottom, as shares of the frame.
PARTS = {
    "whole": (0, 0, 1, 1),
    "left": (0, 0, 1 / 2, 1),
    "right": (1 / 2, 0, 1, 1),
    "top": (0, 0, 1, 1 / 2),
    "bottom": (0, 1 / 2, 1, 1),
}
MIN_SIDE = 16
GRIDS = ((2, 1), (1, 2), (3, 1), (1, 3), (2, 2), (4, 1), (1, 4), (3, 2), (2, 3))  # across, down
ZOOMS = (1, 0.95, 0.9, 0.875, 0.8, 0.75)  # of the centre crops that data loaders take
SAME_SHAPE = 1.03  # the ratio within which two aspect ratios count as one
FLAT = 4  # grey levels: the deviation of a bar, or of a blank picture
SIGNATURE_SIDE = 48
SAME_PICTURE = 0.75  # a correlation of signatures


def parse_box(flag: str, text: str, size: Size) -> Box:
    try:
        x0, y0, x1, y1 = (round(float(part)) for part in re.split(r"[,;\s]+", text.strip(" ()[]")))
    except (ValueError, OverflowError):
        others = "" if flag == "--box" else f", or one of {', '.join(PARTS)}"
        raise WorldloomError(
            f"{flag} is {text!r}: write X0,Y0,X1,Y1, such as 40,60,120,200{others}"
        ) from None
    if not (0 <= x0 < x1 <= size[1] and 0 <= y0 < y1 <= size[0]):
        raise WorldloomError(
            f"{flag} is {text}: X0,Y0 must be above and left of X1,Y1, in a frame {size[1]} wide "
            f"and {size[0]} high"
        )
    return Box(x0, y0, x1, y1)


def _part(shares: tuple[float, ...], size: Size) -> Box:
    return Box(*(round(share * side) for share, side in zip(shares, size[::-1] * 2, strict=True)))


def parse_crop(flag: str, text: str, size: Size) -> Box:
    name = text.strip().lower()
    box = _part(PARTS[name], size) if name in PARTS else parse_box(flag, text, size)
    if min(box.size) < min(MIN_SIDE, *size):
        raise WorldloomError(f"{flag} is {text}, which leaves a side of under {MIN_SIDE} pixels")
    return box


def crop_in_words(box: Box, size: Size) -> str:
    """As `parse_crop` reads it."""
    return next((name for name in PARTS if _part(PARTS[name], size) == box), str(box))


def signature(frame: np.ndarray) -> np.ndarray:
    """A unit vector of a picture's coarse detail, which size, blur and colour hardly change."""
    grey = cv2.cvtColor(np.ascontiguousarray(frame), cv2.COLOR_RGB2GRAY).astype(np.float32)
    small = cv2.resize(grey, (SIGNATURE_SIDE, SIGNATURE_SIDE), interpolation=cv2.INTER_AREA)
    detail = cv2.GaussianBlur(small, (0, 0), 0.7) - cv2.GaussianBlur(small, (0, 0), 3)
    return detail.ravel() / max(float(np.linalg.norm(detail)), 1)


def is_blank(frame: np.ndarray) -> bool:
    return bool(cv2.meanStdDev(frame)[1].max() < FLAT)


def _inside_bars(frame: np.ndarray) -> Box:
    """Less the rows and columns at the edges that have a corner's colour throughout."""
    boxes = [Box.around(frame)]
    for corner in (frame[0, 0], frame[-1, -1]):
        differs = np.abs(frame.astype(np.int16) - corner).mean(2) > 3 * FLAT
        rows, columns = (np.flatnonzero(differs.mean(axis) > 0.25) for axis in (1, 0))
        if rows.size and columns.size:
            boxes.append(Box(*map(int, (columns[0], rows[0], columns[-1] + 1, rows[-1] + 1))))
    return min(boxes, key=lambda box: box.area)


def _shaped_as(other: Size, size: Size) -> Iterator[Box]:
    """Boxes of the `other` shape: the largest from the top left corner, and centred ones."""
    scale = min(size[0] / other[0], size[1] / other[1])
    yield Box(0, 0, round(scale * other[1]), round(scale * other[0]))
    for zoom in ZOOMS:
        height, width = (round(zoom * scale * side) for side in other)
        left, top = (size[1] - width) // 2, (size[0] - height) // 2
        yield Box(left, top, left + width, top + height)


def _panels(across: int, down: int, size: Size) -> list[Box]:
    return [
        _part((x / across, y / down, (x + 1) / across, (y + 1) / down), size)
        for y in range(down)
        for x in range(across)
    ]


def _is_letterbox(frame: np.ndarray, box: Box) -> bool:
    """Half a frame beside a blank half is not: that may be the truth beside a failed model."""
    height, width, _ = frame.shape
    is_centred = abs(box.x0 + box.x1 - width) + abs(box.y0 + box.y1 - height) < 0.05 * height
    near = np.zeros((height, width), np.uint8)
    cropped(near, box)[:] = 1
    # A codec smears the picture a few pixels into the bars.
    bars = cv2.blur(frame, (3, 3))[cv2.dilate(near, np.ones((9, 9), np.uint8)) == 0]
    is_flat = not bars.size or np.ptp(bars, axis=0).max() < 8 * FLAT
    return bool(is_flat and (is_centred or box.area > 0.55 * near.size))


@dataclass(frozen=True)
class Framing:
    """`box` is the part to score, unless the picture is in one of several `panels`, or in a part
    that is `unsure`, or shows only the part `of_reference`. `fits` says that `box` may be scored:
    it shows the reference's picture, or has its shape."""

    box: Box
    fits: bool
    panels: tuple[Box, ...] = ()
    unsure: Box | None = None
    of_reference: Box | None = None


def find_framing(frame: np.ndarray, true: np.ndarray, signatures: np.ndarray) -> Framing:
    """From a model's first frame, the reference's, and the `signatures` of its early frames."""
    whole, true_whole = Box.around(frame), Box.around(true)

    def likeness(box: Box) -> float:
        return float((signatures @ signature(cropped(frame, box))).max()) if box.area else 0

    def parts(picture: np.ndarray, other: Box) -> list[Box]:
        found = [*_shaped_as(other.size, Box.around(picture).size), _inside_bars(picture)]
        return [box for box in found if box.area and box != Box.around(picture)]

    as_it_is = likeness(whole)
    stretch = whole.size[0] * true_whole.size[1] / (whole.size[1] * true_whole.size[0])
    has_shape = 1 / SAME_SHAPE < stretch < SAME_SHAPE
    plain = Framing(whole, has_shape or as_it_is > SAME_PICTURE)
    if as_it_is > 0.99 or (has_shape and as_it_is > 0.95):
        return plain

    inner = max(parts(frame, true_whole), key=likeness)
    grids = [_panels(*grid, whole.size) for grid in GRIDS]
    grid = max(grids, key=lambda panels: max(map(likeness, panels)))
    own = signature(frame)
    true_parts = parts(true, whole)
    true_parts += [box for grid in GRIDS for box in _panels(*grid, true_whole.size) if box.area]
    shown = {box: float(own @ signature(cropped(true, box))) for box in true_parts}
    in_panel, inside, of_reference = max(map(likeness, grid)), likeness(inner), max(shown.values())
    best = max(in_panel, inside, of_reference)
    # Gutters and captions keep a panel from matching closely. Any other part must beat the whole
    # clearly where that has the right shape.
    if best > SAME_PICTURE and 1 - best < (0.4 if has_shape else 0.8) * (1 - as_it_is):
        if inside > best - 0.02 and _is_letterbox(frame, inner):
            return Framing(inner, True)
        if of_reference == best:
            return Framing(whole, False, of_reference=max(shown, key=shown.__getitem__))
        if in_panel < best - 0.02:
            return Framing(whole, False, unsure=inner)
    elif plain.fits or in_panel < 0.5:
        return plain
    return Framing(whole, False, panels=tuple(grid))
