"""Foreground masks for as many videos as the budget allows."""

import math
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np

from worldloom.data.sources.video import kept_part
from worldloom.data.store.parts import write_in_parts
from worldloom.data.store.sequences import SequenceStore, SequenceWriter
from worldloom.evaluation.fdce.foreground import foreground_masks
from worldloom.evaluation.fdce.masks import resized_masks
from worldloom.evaluation.fdce.sam2_config import Prompt
from worldloom.evaluation.fdce.segmenter import Segmenter
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.progress import Bar
from worldloom.recipes.cdlam.masks_config import MaskingConfig
from worldloom.training.hardware import Hardware

VALIDATION_SHARE = 0.1  # of the budget, on top of it


def frames_to_mask(
    sources: Mapping[str, SequenceStore], config: MaskingConfig, seed: int
) -> dict[tuple[str, str], int]:
    """By source and episode, how many of its first frames get masks. Test videos cost no budget."""
    rng = np.random.default_rng(seed)
    chosen = {}
    budget = config.budget or math.inf
    for split, left in (
        ("train", budget),
        ("validation", max(1, VALIDATION_SHARE * budget)),
        ("test", math.inf),
    ):
        queues = [
            [(source, str(name)) for name in rng.permutation(store.names(split))]
            for source, store in sources.items()
        ]
        for source, name in (video for turn in zip_longest(*queues) for video in turn if video):
            length = len(sources[source].sequence(name, "frames"))
            frames = int(
                min(length, config.frames_per_video or length, max(2, left * config.keyframe_every))
            )
            if left > 0:
                chosen[source, name] = frames
                left = left - math.ceil(frames / config.keyframe_every)
    return chosen


def _decoded_prompt(
    prompt: Prompt, size: Sequence[int], rows: slice, columns: slice
) -> Prompt | None:
    """For frames of `size` that show those rows and columns. It is None if nothing of it shows."""
    corner = np.array([columns.start, rows.start])
    sides = np.array([columns.stop, rows.stop]) - corner
    points = np.reshape(prompt.points, (-1, 2)) - corner
    points = points[((points >= 0) & (points <= sides)).all(1)]
    box = (np.reshape(prompt.box or (), (-1, 2)) - corner).clip(0, sides)
    has_box = len(box) and (box[0] != box[1]).all()
    if not (has_box or len(points)):
        return None
    shown = Prompt(box=box.ravel().tolist() if has_box else None, points=points.tolist())
    return shown.scaled(*np.divide(size[::-1], sides).tolist())


def _prompts(sources: Mapping[str, SequenceStore], config: MaskingConfig) -> dict[str, Prompt]:
    """Users' prompts, by `<source>/<episode>`, moved from the files' pixels to the decoded ones."""
    found = {}
    for pattern, prompt in config.prompts.items():
        matches = [
            (f"{source}/{row['name']}", store, row)
            for source, store in sources.items()
            for row in store.records
            if pattern == f"{source}/{row['name']}"
            or fnmatchcase(f"{source}/{row['name']}", pattern)
        ]
        if not matches:
            raise WorldloomError(f"cdlam.masks.prompts: no <source>/<video> matches {pattern}")
        for name, store, row in matches:
            size = store.sequence(row["name"], "frames").shape[1:3]
            fit = store.details.get("fit", "squeeze")
            moved = _decoded_prompt(prompt, size, *kept_part(row["native_size"], size, fit))
            height, width = row["native_size"]
            if not all(0 <= x <= width and 0 <= y <= height for x, y, _ in prompt.labelled()):
                raise WorldloomError(
                    f"cdlam.masks.prompts: {pattern} lies outside {name}, which is {width} wide "
                    f"and {height} high"
                )
            if prompt.labelled() and not moved:
                raise WorldloomError(
                    f"cdlam.masks.prompts: {pattern} lies in the part of {name} that "
                    "cdlam.decode.fit: crop cuts off. Name something nearer the centre."
                )
            found[name] = moved or prompt
    return found


def write_masks(
    sources: Mapping[str, SequenceStore], videos: SequenceStore, out: Path,
    config: MaskingConfig, hardware: Hardware, seed: int,
) -> None:  # fmt: skip
    """Store `masks` (n, H, W) bool at the size of the gathered `videos`, for the first n frames of
    those that get any."""
    size = tuple(videos.details["size"])
    grippers = {s: np.array(own, np.float32) for s, own in videos.details["grippers"].items()}
    chosen = frames_to_mask(sources, config, seed)
    prompts = _prompts(sources, config)
    segmenter = Segmenter(config, hardware)

    def blocks(source: str, name: str) -> Iterator[np.ndarray]:
        frames = islice(sources[source].sequence(name, "frames"), chosen[source, name])
        for masks in foreground_masks(
            frames,
            segmenter,
            config.keyframe_every,
            prompts.get(f"{source}/{name}"),
            grippers.get(source),
        ):
            yield resized_masks(masks, size)

    def write(writer: SequenceWriter, some: Sequence[tuple[str, str]], bar: Bar) -> None:
        for source, name in some:
            writer.add({"name": f"{source}/{name}"}, masks=blocks(source, name))
            bar.update()

    everything = ((source, name) for source, store in sources.items() for name in store.names())
    write_in_parts(out, "masks", [video for video in everything if video in chosen], write, "masks")
