"""Rolling stored slots forward, and measuring the error of doing so."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from pydantic import PositiveInt

from worldloom.cjepa.predictor import SlotPredictor
from worldloom.params import Section
from worldloom.progress import progress
from worldloom.store.sequences import SequenceStore, write_sequences

ROLLOUT_BATCH = 64


class RolloutConfig(Section):
    frames: PositiveInt
    starts: PositiveInt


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


def horizon_errors(
    predictor: SlotPredictor, slots: SequenceStore, config: RolloutConfig
) -> pd.DataFrame:
    """Slot MSE by test episode and horizon, for the predictor and for repeating the last slots.

    Each episode is cut at `config.starts` evenly spread frames, and its errors are averaged.
    """
    span, names, tables = predictor.config.history_span, slots.names("test"), []
    videos = zip(names, slots.read_many(names, "slots"), strict=True)
    for name, video in progress(videos, "prediction error", "video", len(names)):
        cuts = np.unique(np.linspace(span, len(video) - config.frames, config.starts).astype(int))
        clips = torch.from_numpy(
            np.stack([video[cut - span : cut + config.frames] for cut in cuts])
        )
        past, future = clips[:, :span], clips[:, span:]
        guesses = {
            "error": predictor.rollout(past, config.frames).cpu(),
            "copy_error": past[:, -1:],
        }
        errors = {key: (guess - future).square().mean((0, 2, 3)) for key, guess in guesses.items()}
        columns = {key: error.double().numpy() for key, error in errors.items()}
        horizon = np.arange(1, config.frames + 1)
        tables.append(pd.DataFrame({"episode": name, "horizon": horizon, **columns}))
    return pd.concat(tables, ignore_index=True)
