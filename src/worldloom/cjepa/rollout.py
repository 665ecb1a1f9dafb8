"""Rolling stored slots forward, and measuring the error of doing so."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from worldloom.cjepa.config import RolloutConfig
from worldloom.cjepa.predictor import SlotPredictor
from worldloom.nn.batching import across_videos
from worldloom.pipeline.progress import progress
from worldloom.store.sequences import SequenceStore, write_sequences

ROLLOUT_BATCH = 256


def write_futures(
    predictor: SlotPredictor, slots: SequenceStore, names: list[str], frames: int, out: Path
) -> None:
    """Store, for each named episode, the `frames` predicted frames after its end."""
    span = predictor.config.history_span
    with write_sequences(out, "slots") as writer:
        for start in progress(range(0, len(names), ROLLOUT_BATCH), "rolling out", "batch"):
            batch = names[start : start + ROLLOUT_BATCH]
            recent = np.stack([video[-span:].copy() for video in slots.read_many(batch, "slots")])
            for name, future in zip(batch, predictor.rollout(recent, frames).cpu(), strict=True):
                writer.add({"name": name}, slots=future.numpy())


def cuts_of(length: int, span: int, config: RolloutConfig) -> np.ndarray:
    """Evenly spread frames of a video, each with a history before it and a rollout's room after."""
    return np.unique(np.linspace(span, length - config.frames, config.starts).astype(int))


def horizon_errors(
    predictor: SlotPredictor, slots: SequenceStore, config: RolloutConfig
) -> pd.DataFrame:
    """Slot MSE by test episode and horizon, for the predictor and for repeating the last slots.

    Each episode is cut at `config.starts` evenly spread frames, and its errors are averaged.
    """
    span = predictor.config.history_span
    names = slots.names("test")

    def requests() -> Iterator[tuple[np.ndarray, tuple[np.ndarray]]]:
        for video in progress(slots.read_many(names, "slots"), "slot error", "video", len(names)):
            cuts = cuts_of(len(video), span, config)
            clips = video[cuts[:, None] + np.arange(-span, config.frames)]
            yield clips, (clips[:, :span],)

    # The predictions' mean shows a predictor that always gives the same.
    columns = ["error", "copy_error", "predicted_mean"]
    values = np.empty((len(names), config.frames, len(columns)))
    found = across_videos(partial(predictor.rollout, frames=config.frames), requests())
    for rows, (clips, predicted) in zip(values, found, strict=True):
        future, last = clips[:, span:], clips[:, span - 1 : span]
        terms = np.square(predicted - future), np.square(last - future), predicted
        rows[:] = np.stack([term.mean((0, 2, 3)) for term in terms], 1)
    index = pd.MultiIndex.from_product(
        [names, range(1, config.frames + 1)], names=["episode", "horizon"]
    )
    return pd.DataFrame(values.reshape(-1, len(columns)), index, columns).reset_index()
