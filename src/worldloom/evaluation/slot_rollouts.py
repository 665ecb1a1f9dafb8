"""Rolling stored slots forward, and the error of that in slots and in pixels.

Each error in pixels stands beside that of carrying on at the velocity of the last two frames,
read from the same slots.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from worldloom.data.store.sequences import SequenceStore, write_sequences
from worldloom.encoders.geometry import is_present
from worldloom.evaluation.interventions import graded_videos
from worldloom.pipeline.progress import progress
from worldloom.predictors.base import SlotPredictor
from worldloom.predictors.config import RolloutConfig
from worldloom.training.batching import across_videos

ROLLOUT_BATCH = 256
HIT_FRAMES = 4
MEASURES = ("pixel_error", "hit_error", "track_error")
COLUMNS = [f"{measure}{control}" for measure in MEASURES for control in ("", "_constant_velocity")]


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


@dataclass(frozen=True)
class _Trial:
    """From each of C cuts of a video: where K objects go, and the slots that follow them.

    `true` is (C, frames, K, 2) in pixels, and NaN where it is not scored. `owners` is (C, K).
    """

    episode: str
    measure: str
    histories: np.ndarray
    true: np.ndarray
    owners: np.ndarray


def positions_of(slots: np.ndarray, objects: SequenceStore) -> np.ndarray:
    """(..., 2) in pixels, for slots (..., D)."""
    return slots @ np.array(objects.details["probe"]) + objects.details["probe_bias"]


def _trials(
    slots: SequenceStore, objects: SequenceStore, span: int, config: RolloutConfig
) -> Iterator[_Trial]:
    def trial(measure: str, name: str, video: np.ndarray, truth: dict[str, np.ndarray]) -> _Trial:
        """An object counts if it has one slot to itself in the last two frames seen."""
        cuts = cuts_of(len(video), span, config)
        frames = config.frames
        wanted = truth["owners"] >= 0
        if measure == "hit_error":
            wanted = truth["collisions"].sum(2) > 0
            cuts = span + np.flatnonzero(wanted[span : len(video) - HIT_FRAMES + 1].sum(1))
            frames = HIT_FRAMES
        owners = truth["owners"][cuts - 1]
        alone = (owners[:, :, None] == owners[:, None]).sum(2) == 1
        scored = wanted[cuts] & alone & (owners >= 0) & (owners == truth["owners"][cuts - 2])
        centres = truth["centres"][cuts[:, None] + np.arange(frames)]
        true = np.where(scored[:, None, :, None], centres, np.nan)
        return _Trial(name, measure, video[cuts[:, None] + np.arange(-span, 0)], true, owners)

    for graded in graded_videos(slots, objects, "centres", "errors in pixels"):
        yield trial("pixel_error", *graded)
        yield trial("hit_error", *graded)

    ungraded = [name for name in slots.names("test") if not objects.has(name, "centres")]
    for name in ungraded if slots.details.get("geometry") else ():
        video = slots.sequence(name, "slots")[:]
        present = is_present(video)
        tracks = {
            "owners": np.where(present, np.arange(video.shape[1]), -1),
            "centres": np.where(present[..., None], positions_of(video, objects), np.nan),
        }
        yield trial("track_error", name, video, tracks)


def pixel_errors(
    predictor: SlotPredictor, slots: SequenceStore, objects: SequenceStore, config: RolloutConfig
) -> pd.DataFrame:
    """COLUMNS by test episode, where its truth and its slots allow them.

    `pixel_error` is over `config.frames` frames from evenly spread cuts, against the true masks'
    centres. `hit_error` is that of two objects, over the HIT_FRAMES frames after a history that
    ends just before they collide. A video without truth gets `track_error`, against its own slots.
    """
    rows: dict[str, dict[str, float]] = {}
    span = predictor.config.history_span
    trials = _trials(slots, objects, span, config) if objects.details.get("probe_bias") else ()
    requests = ((trial, (trial.histories,)) for trial in trials if np.isfinite(trial.true).any())
    rollout = partial(predictor.rollout, frames=max(config.frames, HIT_FRAMES))
    for trial, futures in across_videos(rollout, requests):
        frames = trial.true.shape[1]
        before, now = np.split(positions_of(trial.histories[:, -2:], objects), 2, 1)
        forecasts = {
            "": positions_of(futures[:, :frames], objects),
            "_constant_velocity": now + (now - before) * np.arange(1, frames + 1)[:, None, None],
        }
        for control, forecast in forecasts.items():
            own = np.take_along_axis(forecast, trial.owners[:, None, :, None], 2)
            errors = np.linalg.norm(own - trial.true, axis=3)[np.isfinite(trial.true[..., 0])]
            rows.setdefault(trial.episode, {})[trial.measure + control] = errors.mean()
    table = pd.DataFrame.from_dict(rows, orient="index", dtype=float).reindex(columns=COLUMNS)
    return table.set_axis(pd.Index(table.index, str, name="episode")).reset_index()
