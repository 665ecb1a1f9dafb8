"""How much video a source holds, found without decoding it, and what encoding it takes."""

import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from worldloom.data.sources.frames import frame_count, frame_rate
from worldloom.data.sources.recordings import Recording
from worldloom.encoders.config import EncoderSettings, SlotLayout
from worldloom.encoders.workload import backbone_width
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.systems import system_named
from worldloom.training.workload import Extent, Workload

SAMPLED_VIDEOS = 32


def _kept(frames: float, fps: float, max_fps: float | None) -> float:
    return frames / max(1, math.ceil(fps / (max_fps or fps) - 1e-3))


def of_world(videos: int, frames: int, fps: float = 1, max_fps: float | None = None) -> Extent:
    return Extent(videos, round(videos * _kept(frames, fps, max_fps)))


def of_recordings(recordings: Iterable[Recording], max_fps: float | None = None) -> Extent:
    """From the headers of an even sample. Those that cannot be read are for `inspect` to name."""
    every = list(recordings)
    lengths = []
    for recording in every[:: max(1, len(every) // SAMPLED_VIDEOS)]:
        with suppress(WorldloomError):
            lengths.append(_kept(frame_count(recording), frame_rate(recording), max_fps))
    return Extent(len(every), round(len(every) * np.mean(lengths or [0])))


def sized(layout: SlotLayout, settings: EncoderSettings | None) -> SlotLayout:
    """Patches that are not projected are as wide as their backbone."""
    if layout.slot_dim is None and (patches := getattr(settings, "patches", None)):
        return replace(layout, slot_dim=backbone_width(patches.backbone))
    return layout


def encoding_work(
    place: str,
    encoders: Mapping[str, EncoderSettings],
    layout_of: Callable[[str], SlotLayout],
    data: Extent,
    size: tuple[int, int],
) -> Workload:
    work = Workload(stores={"frames": 3 * data.frames * math.prod(size)})
    for name, settings in encoders.items():
        system = system_named(place, settings.system)
        work.add(system.workload(settings, f"encoder {name}", data, size) or Workload())
        if system.is_own:
            work.notes.append(f"encoder {name} is yours, and its time is not foreseen")
        layout = sized(layout_of(name), settings)
        values = (layout.num_slots or 0) * (layout.slot_dim or 0)
        work.stores[f"encoder {name}, slots"] = 4 * data.frames * values
    return work
