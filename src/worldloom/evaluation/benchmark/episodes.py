"""Each reference with every model's video, on the same frames and cut into clips."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from worldloom.data.sources.images import in_words, require_one_sequence
from worldloom.evaluation.benchmark.alignment import Alignment, Evidence, Stated, examine, settle
from worldloom.evaluation.benchmark.footage import Box, Footage, Size
from worldloom.evaluation.benchmark.framing import MIN_SIDE, parse_crop
from worldloom.evaluation.benchmark.names import paired_videos
from worldloom.evaluation.benchmark.timing import common_frames, nearest
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import MAX_SIDE
from worldloom.pipeline.progress import progress


@dataclass(frozen=True)
class Episode:
    """A reference and each model's version of it, aligned so that they yield the same frames.

    `stem` names the files that are written of it. The native size and length are the reference's.
    """

    name: str
    stem: str
    reference: Footage
    generated: list[Footage]
    alignments: list[Alignment]
    native_size: Size
    native_length: int
    window: int | None

    @property
    def crop(self) -> Box:
        return self.reference.crop or Box(0, 0, *self.native_size[::-1])

    @property
    def size(self) -> Size:
        return self.reference.size or self.crop.size

    @property
    def length(self) -> int:
        return len(self.reference.times)

    @property
    def clip_length(self) -> int:
        return self.window or self.length

    @property
    def context(self) -> int:
        """How many of the frames any model was given. No model is scored on those."""
        given = max(alignment.context for alignment in self.alignments)
        return int(np.searchsorted(self.reference.times, given))

    @property
    def starts(self) -> range:
        """Of the windows that hold a prediction."""
        first = self.context // self.clip_length * self.clip_length
        return range(first, self.length - self.clip_length + 1, self.clip_length)

    def given(self, start: int) -> int:
        """How many frames of the clip from `start` are not scored."""
        return max(1, self.context - start)

    def frame_number(self, index: int) -> int:
        """In the reference's own file."""
        return round(self.reference.times[index])

    def suffix(self, start: int) -> str:
        """What a window adds to its episode's name."""
        return f"@{self.frame_number(start)}" if self.window else ""


def parse_size(text: str) -> Size:
    match = re.fullmatch(
        r"[(\[\s]*(\d{1,9})\s*[x\N{MULTIPLICATION SIGN}*,; ]\s*(\d{1,9})[)\]\s]*", text, re.I
    )
    if not match or not all(MIN_SIDE <= int(side) <= MAX_SIDE for side in match.groups()):
        raise WorldloomError(
            f"--size is {text!r}: write the height and width, from {MIN_SIDE} to {MAX_SIDE}, as in "
            "240x426"
        )
    return int(match[1]), int(match[2])


def _examined(
    videos: list[Footage], ref_crop: str | None, stated: Sequence[Stated]
) -> tuple[Size, Box, list[Evidence]]:
    """The reference's native size, the part of it to score, and what each model's video shows."""
    for video in videos:
        require_one_sequence(video.images)
    size = Box.around(next(videos[0].frames())).size
    crop = parse_crop("--ref-crop", ref_crop or "whole", size)
    reference = replace(videos[0], crop=crop)
    true = reference.survey()
    if true.length < 2:
        raise WorldloomError(f"{reference.path} has 1 frame, and FDCE needs at least 2")
    pairs = zip(videos[1:], stated, strict=True)
    return size, crop, [examine(video, reference, true, told) for video, told in pairs]


def _on_common_frames(
    videos: list[Footage], alignments: Sequence[Alignment], length: int
) -> tuple[Footage, list[Footage]]:
    """Each video at the frames of the reference that all can be compared at: those of the slowest
    video, as far as the shortest goes."""
    frames = common_frames(length, min(alignment.rate for alignment in alignments))
    for video, own in zip(videos[1:], alignments, strict=True):
        frames = frames[nearest(frames * own.rate - own.offset) < own.length]
        context = max(alignment.context for alignment in alignments)
        if not (frames >= context).any():
            raise WorldloomError(
                f"{video.path} has {own.length} frame(s) at an offset of {own.offset}, and "
                f"{videos[0].path} has {length}, of which {context} are context. That leaves no "
                "frame to score."
            )
    reference = replace(videos[0], times=tuple(frames.tolist()))
    return reference, [
        replace(
            video,
            crop=own.crop,
            times=tuple((frames * own.rate - own.offset).tolist()),
            lead=reference if own.offset > 0 else None,
        )
        for video, own in zip(videos[1:], alignments, strict=True)
    ]


def _cautions(episodes: list[Episode], window: int | None) -> list[str]:
    found = []
    sizes = Counter(in_words(episode.size) for episode in episodes)
    if len(sizes) > 1:
        listed = ", ".join(f"{count} of {size}" for size, count in sizes.most_common())
        found.append(
            f"The videos differ in size ({listed}, width by height). FDCE is in pixels, so the "
            "larger weigh more in each mean. Give --size to score all at one resolution."
        )
    if any((e.size[0] - e.size[1]) * (e.crop.size[0] - e.crop.size[1]) < 0 for e in episodes):
        found.append("--size makes wide videos tall, or tall ones wide. It is height by width.")
    if cut := [e for e in episodes if any(a.lacking(e.native_length) > 0 for a in e.alignments)]:
        found.append(
            f"{len(cut)} reference(s) outlast a model's video: {cut[0].name} is scored only up to "
            f"frame {cut[0].frame_number(-1)} of {cut[0].native_length}, which is an easier test."
        )
    if window and (short := [episode.name for episode in episodes if not episode.starts]):
        found.append(
            f"{len(short)} video(s), such as {short[0]}, have no whole --window with a "
            "prediction, and are not scored."
        )
    if window and (left := sum(episode.length % window for episode in episodes if episode.starts)):
        found.append(f"{left} frame(s) after the videos' last whole windows are not scored.")
    return found


def find_episodes(
    paths: Sequence[Path],
    size: Size | None,
    window: int | None,
    ref_crop: str | None,
    stated: Sequence[Stated],
) -> tuple[list[Episode], list[str]]:
    """The episodes of a reference and of the models after it, and warnings about them."""
    warnings: list[str] = []
    paired = paired_videos(paths, warnings)
    jobs = (delayed(_examined)(videos, ref_crop, stated) for videos in paired.values())
    results = Parallel(n_jobs=-1, prefer="threads", return_as="generator")(jobs)
    examined = list(progress(results, "reading", "video", len(paired)))
    by_model = [
        settle([evidence[number] for *_, evidence in examined], told, warnings)
        for number, told in enumerate(stated)
    ]
    episodes = []
    for ((name, stem), videos), (native_size, crop, evidence), *alignments in zip(
        paired.items(), examined, *by_model, strict=True
    ):
        videos = [replace(video, size=size or crop.size, crop=crop) for video in videos]
        length = evidence[0].true_length
        reference, generated = _on_common_frames(videos, alignments, length)
        episodes.append(
            Episode(name, stem, reference, generated, alignments, native_size, length, window)
        )
    if not any(episode.starts for episode in episodes):
        longest = max(episode.length for episode in episodes)
        raise WorldloomError(
            f"--window is {window}, and the longest video has {longest} frames: no whole window "
            "holds a prediction"
        )
    warnings += _cautions(episodes, window)
    return [episode for episode in episodes if episode.starts], warnings
