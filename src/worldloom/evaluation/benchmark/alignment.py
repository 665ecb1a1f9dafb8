"""Lining each model's video up with the reference: in shape, rate, start and context.

A model's videos all come from one program, so its offset and context are settled over all of them.
What is certain is applied, and anything else is refused with the option that settles it.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from worldloom.data.sources.images import in_words
from worldloom.data.sources.video import resized
from worldloom.evaluation.benchmark.footage import Box, Footage, Size, Survey, cropped
from worldloom.evaluation.benchmark.framing import (
    crop_in_words,
    find_framing,
    parse_crop,
    signature,
)
from worldloom.evaluation.benchmark.timing import Copies, Start, Timing, frames_lacking
from worldloom.pipeline.errors import WorldloomError

AUTO = "auto"
INDEX, TIME = "index", "time"
EARLY_FRAMES = 32  # of the reference, among which a model's first picture is sought


@dataclass(frozen=True)
class Stated:
    """What the user says of one model's videos. None leaves it to be found."""

    offset: int | None = None
    context: int | None = None
    crop: str | None = None
    pair: str | None = None


def _number(flag: str, text: str | None, least: float) -> int | None:
    try:
        if text is None or int(text) >= least:
            return None if text is None else int(text)
    except ValueError:
        pass
    raise WorldloomError(
        f"{flag} is {text!r}: write a whole number of frames{', from 1' * (least == 1)}"
    )


def stated_by_model(models: int, **options: Sequence[str]) -> list[Stated]:
    """From the values of `offset`, `context`, `crop` and `pair`: one for all, or one for each."""
    each = {}
    for name, values in options.items():
        if len(values) not in (0, 1, models):
            raise WorldloomError(
                f"--{name} is given {len(values)} times for {models} model(s). Give it once for "
                f"all, or once for each in order, with {AUTO} for one that needs none."
            )
        words = [value.strip().lower() for value in values or [AUTO]]
        each[name] = [None if word == AUTO else word for word in words] * (models // len(words))
    if unknown := set(each["pair"]) - {None, INDEX, TIME}:
        raise WorldloomError(f"--pair is {unknown.pop()!r}: write {INDEX} or {TIME}")
    return [
        Stated(_number("--offset", offset, -math.inf), _number("--context", context, 1), crop, pair)
        for offset, context, crop, pair in zip(
            each["offset"], each["context"], each["crop"], each["pair"], strict=True
        )
    ]


@dataclass(frozen=True)
class Alignment:
    """How one video is laid on its reference.

    The part `crop` of its frames of `size` is scored. Its frame j shows the reference's frame
    (j + `offset`) / `rate`, and the model was given the reference's first `context` frames.
    """

    size: Size
    length: int
    crop: Box
    pair: str
    rate: float
    offset: int = 0
    context: int = 1

    def lacking(self, true_length: int) -> int:
        """How many frames it lacks at its end. Negative if it goes on after the reference."""
        return frames_lacking(true_length, self.length, self.rate) - self.offset


@dataclass(frozen=True)
class Evidence:
    """What one video shows. `fits` is false if its shape is not accounted for."""

    path: Path
    reference: Path
    true_size: Size
    true_length: int
    alignment: Alignment
    fits: bool
    start: Start
    copies: Copies | None

    @property
    def lacking(self) -> int:
        return self.alignment.lacking(self.true_length)


def _predicted_panel(video: Footage, panels: Sequence[Box], true: Survey) -> Box | None:
    """The one of two panels that strays from the reference, if the other is clearly its copy."""
    errors = np.zeros(len(panels))
    for frame, thumbnail in zip(video.frames(), true.thumbnails, strict=False):
        small = [resized(cropped(frame, box), thumbnail.shape[:2]) for box in panels]
        errors += np.square(np.stack(small).astype(np.float32) - thumbnail).mean((1, 2, 3))
    is_clear = len(panels) == 2 and errors.max() > 2 * errors.min()
    return panels[int(errors.argmax())] if is_clear else None


def _crop(
    video: Footage, reference: Footage, true: Survey, stated: str | None
) -> tuple[Size, Box, bool]:
    """The size of its frames, the part of them to score, and whether that is known to fit."""
    frame = next(video.frames())
    size = Box.around(frame).size
    within = parse_crop("--crop", stated or "whole", size)
    signatures = np.stack([signature(early) for early in true.thumbnails[:EARLY_FRAMES]])
    framing = find_framing(cropped(frame, within), true.first, signatures)
    if stated:
        return size, framing.box.moved(within), True
    if framing.panels:
        flags = " or ".join(f"--crop {crop_in_words(box, size)}" for box in framing.panels)
        guess = _predicted_panel(video, framing.panels, true)
        raise WorldloomError(
            f"{video.path} ({in_words(size)}) has {len(framing.panels)} panels, and "
            f"{reference.path} is one picture. Name the panel with the prediction: "
            + (f"--crop {crop_in_words(guess, size)}, as the other copies the reference."
               if guess else f"{flags}.")
        )  # fmt: skip
    if framing.unsure:
        raise WorldloomError(
            f"{video.path} ({in_words(size)}) shows more than {reference.path} does. Name the part "
            f"with the prediction, which seems to be --crop {framing.unsure}."
        )
    if box := framing.of_reference:
        raise WorldloomError(
            f"{video.path} shows only a part of {reference.path}. Score every model on that part "
            f"with --ref-crop {box.moved(reference.crop or Box.around(true.first))}, or give "
            "--crop whole to stretch it."
        )
    return size, framing.box, framing.fits


def _pairing(
    video: Footage, reference: Footage, length: int, true_length: int, stated: str | None
) -> tuple[str, float]:
    """Many writers stamp an arbitrary rate, so it is trusted only if it explains the lengths."""
    if stated == INDEX:
        return INDEX, 1
    if video.images or reference.images:
        folder = video.path if video.images else reference.path
        if stated == TIME:
            raise WorldloomError(f"{folder}: a folder of frames has no rate for --pair {TIME}")
        if length > 1.25 * true_length + 1:
            raise WorldloomError(
                f"{reference.path} has {true_length} frames and {video.path} has {length}, and a "
                f"folder of frames has no rate. If their rates are the same, give --pair {INDEX}."
            )
        return INDEX, 1
    fps, true_fps = video.fps(), reference.fps()
    rate = fps / true_fps
    drift = abs(rate - 1)
    if drift * min(length, true_length) < 0.5 or (length == true_length and drift < 0.002):
        return INDEX, 1
    is_gif = ".gif" in (video.path.suffix.lower(), reference.path.suffix.lower())
    if is_gif and not stated and abs(1 / fps - 1 / true_fps) < 0.0099:  # its clock ticks in 10 ms
        return INDEX, 1
    last_as_long = abs(length / rate - true_length) <= 1.5 * max(1, 1 / rate)
    if stated == TIME or (last_as_long and abs(length - true_length) > 1):
        return TIME, rate
    raise WorldloomError(
        f"{reference.path} has {true_length} frames at {true_fps:.4g} a second, and {video.path} "
        f"has {length} at {fps:.4g}. Give --pair {TIME} if both rates are true, or --pair {INDEX} "
        "if each frame stands for one of the reference's."
    )


def examine(video: Footage, reference: Footage, true: Survey, stated: Stated) -> Evidence:
    size, crop, fits = _crop(video, reference, true, stated.crop)
    own = replace(video, crop=crop).survey(true.thumbnails.shape[1:3])
    pair, rate = _pairing(video, reference, own.length, true.length, stated.pair)
    timing = Timing(true.thumbnails, own.thumbnails, rate)
    lacking = frames_lacking(true.length, own.length, rate)
    if stated.offset is not None:
        start = Start(stated.offset, True)
    else:
        start = timing.start(lacking)
        if stated.context and stated.context == lacking / rate and not start.sure and start.offset:
            start = Start(lacking, True)
    return Evidence(
        video.path, reference.path, Box.around(true.first).size, true.length,
        Alignment(size, own.length, crop, pair, rate), fits, start, timing.copies(start.offset),
    )  # fmt: skip


def _fitting_crop(video: Evidence, videos: Sequence[Evidence]) -> Box:
    """A video that has fallen apart takes the crop of the model's others."""
    sizes = (video.alignment.size, video.true_size)
    for other in (video, *videos):
        if other.fits and (other.alignment.size, other.true_size) == sizes:
            return other.alignment.crop
    raise WorldloomError(
        f"{video.reference} is {in_words(video.true_size)} and {video.path} is "
        f"{in_words(sizes[0])} (width by height), and they do not begin with one picture. Name the "
        "parts that match with --crop and --ref-crop, or give --crop whole to stretch it."
    )


def _begins(video: Evidence) -> str:
    offset = video.start.offset
    if offset < 0:
        return f"{video.path} seems to start {-offset} frame(s) before {video.reference}"
    if offset:
        return f"{video.path} seems to lack the first {offset} frame(s) of {video.reference}"
    return f"{video.path} starts with the first frame of {video.reference}"


def _offset(videos: Sequence[Evidence]) -> int:
    sure = Counter(video.start.offset for video in videos if video.start.sure)
    offset = max(sure, key=sure.__getitem__, default=0)
    others = [v for v in videos if v.start.offset != offset and (v.start.offset or v.start.sure)]
    if len(sure) > 1:
        one, other = (
            next(v for v in videos if v.start == Start(k, True)) for k, _ in sure.most_common(2)
        )
        raise WorldloomError(
            f"{_begins(one)}, but {_begins(other)}. Give --offset {offset} or --offset "
            f"{other.start.offset}, whichever holds for the model."
        )
    if len(others) > max(sure[offset], len(videos) // 10):
        seen = Counter(video.start.offset for video in others).most_common(1)[0][0]
        video = next(video for video in others if video.start.offset == seen)
        by_length = f" Its length suggests --offset {video.lacking}."
        raise WorldloomError(
            f"{_begins(video)}. If so, give --offset {seen}; --offset 0 scores it as it is."
            + by_length * (video.lacking not in (0, seen))
        )
    return offset


def _context(videos: Sequence[Evidence], offset: int, warnings: list[str]) -> int:
    telling = [(v, v.copies) for v in videos if v.copies and v.start.offset == offset]
    copied = [(video, copies) for video, copies in telling if copies.least > 1]
    if not copied:
        return 1

    def explained(context: int) -> int:
        return sum(copies.least <= context <= copies.most for _, copies in telling)

    counts = sorted({1, *(copies.least for _, copies in copied)})
    context = max(counts, key=explained)
    video, longest = max(copied, key=lambda pair: pair[1].least)
    found = f"{video.path} repeats the first {longest.least} frames of {video.reference}"
    if 2 * explained(context) <= len(telling) <= 2 * len(copied):
        raise WorldloomError(
            f"{found}, and the model's other videos repeat fewer. Give --context N, the number of "
            "frames that the model was given."
        )
    if longest.least > context:
        warnings.append(f"{found}. If the model was given them, give --context {longest.least}.")
    return context


def settle(videos: Sequence[Evidence], stated: Stated, warnings: list[str]) -> list[Alignment]:
    """The alignment of each of one model's videos."""
    crops = [_fitting_crop(video, videos) for video in videos]
    offset = _offset(videos)
    context = stated.context or _context(videos, offset, warnings)
    settled = []
    for video, crop in zip(videos, crops, strict=True):
        own = video.alignment
        # Errors grow with time, so a model that stops early would gain.
        may_be_short = stated.offset is not None or stated.pair == own.pair == TIME
        if video.lacking > offset and not may_be_short:
            raise WorldloomError(
                f"{video.reference} has {video.true_length} frames and {video.path} has "
                f"{own.length}. Give --offset {video.lacking} if it lacks only the first frames, "
                f"or --offset {offset} if it stops early: all models are then scored that far."
            )
        given = max(context, math.ceil((offset - 0.5) / own.rate))
        settled.append(replace(own, crop=crop, offset=offset, context=given))
    return settled
