"""What a predictor makes of hiding an object, or of removing one, against what truly happens.

Both read a store of `objects`, which says which slot holds each true object in each frame.
"""

from array import array
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch

from worldloom.data.store.sequences import SequenceStore
from worldloom.encoders.geometry import CENTRE, PRESENCE
from worldloom.pipeline.progress import progress
from worldloom.predictors.base import SlotPredictor
from worldloom.training.batching import across_videos

MAX_WINDOWS = 12  # of a video
INFLUENCE_COLUMNS = {
    "episode": int, "frame": int, "hidden": int, "affected": int,
    "influence": float, "distance": float, "collide": bool,
}  # fmt: skip
REMOVAL_COLUMNS = ["episode", "edited_error", "unedited_error"]


def graded_videos(
    slots: SequenceStore, objects: SequenceStore, needed: str, label: str
) -> Iterator[tuple[str, np.ndarray, dict[str, np.ndarray]]]:
    """The name, slots and truth of each test video whose truth has the sequence `needed`."""
    names = [name for name in objects.names() if objects.has(name, needed)]
    keys = dict.fromkeys(["owners", "places", "collisions", needed])
    columns = (objects.read_many(names, key) for key in keys)
    found = zip(names, slots.read_many(names, "slots"), *columns, strict=True)
    for name, video, *truth in progress(found, label, "video", len(names)):
        yield name, video, dict(zip(keys, truth, strict=True))


def _future_error(predicted: torch.Tensor, true: torch.Tensor, has_geometry: bool) -> torch.Tensor:
    """(B, N) for slots (B, T, N, D). With geometry, noise in appearance would drown the centre."""
    squares = (predicted - true).square()
    if has_geometry:
        squares = squares[..., CENTRE] * true[..., PRESENCE, None]
    return squares.mean((1, 3))


@torch.no_grad()
def influences(
    predictor: SlotPredictor, slots: SequenceStore, objects: SequenceStore
) -> pd.DataFrame:
    """A row for each window and ordered pair of objects that have slots of their own.

    `influence` is how much hiding one's history raises the other's future error. `frame` is the
    history's last, `distance` is the pair's at that frame, and they `collide` or not in the frames
    predicted. A pair that collided within the history is left out.
    """
    # One flat array: small tables kept between the model's calls would fragment the heap.
    config = predictor.config
    names = list[str]()
    values = array("d")
    past, skip = config.history, config.frameskip
    has_geometry = slots.details.get("geometry", False)

    def requests() -> Iterator[tuple[tuple[Any, ...], tuple[np.ndarray, np.ndarray]]]:
        for name, video, truth in graded_videos(slots, objects, "collisions", "hiding objects"):
            starts = np.linspace(0, len(video) - config.window_span, MAX_WINDOWS).astype(int)
            times = np.unique(starts)[:, None] + skip * np.arange(past + config.future)
            owners = truth["owners"][times[:, past - 1]]
            indices = np.arange(video.shape[1])
            # Each window once whole, then once for each object's slot masked.
            cases = np.c_[np.ones(len(times), bool), (owners[..., None] == indices).any(1)]
            window, slot = np.nonzero(cases)
            masked = (slot[:, None, None] - 1 == indices) & (np.arange(past)[:, None] > 0)
            yield (name, truth, times, owners, cases), (video[times[window]], masked)

    def future_errors(*arrays: np.ndarray) -> torch.Tensor:
        clips, masked = (torch.from_numpy(a).to(predictor.normaliser.mean.device) for a in arrays)
        clips = clips.float()
        return _future_error(predictor(clips[:, :past], masked), clips[:, past:], has_geometry)

    for (name, truth, times, owners, cases), found in across_videos(future_errors, requests()):
        errors = np.full((*cases.shape, found.shape[1]), np.nan)
        errors[cases] = found
        for frames, own, error in zip(times, owners, errors, strict=True):
            now, positions = frames[past - 1], truth["places"][frames[past - 1]]
            distances = np.linalg.norm(positions[:, None] - positions, axis=2)
            earlier = truth["collisions"][frames[0] + 1 : now + 1].any(0)
            later = truth["collisions"][now + 1 : frames[-1] + 1].max(0)
            usable = (
                (own[:, None] != own)
                & (own[:, None] >= 0)
                & (own >= 0)
                & ~earlier
                & np.isfinite(distances)
            )
            for j, i in np.argwhere(usable):
                influence = error[own[j] + 1, own[i]] - error[0, own[i]]
                values.extend((len(names), now, j, i, influence, distances[j, i], later[j, i]))
        names.append(name)
    table = pd.DataFrame(
        np.reshape(values, (-1, len(INFLUENCE_COLUMNS))), columns=list(INFLUENCE_COLUMNS)
    ).astype(INFLUENCE_COLUMNS)
    return table.assign(episode=pd.Index(names, dtype=str)[table.episode])


def first_collisions(
    truth: dict[str, np.ndarray], span: int, frames: int
) -> Iterator[tuple[int, int, int]]:
    """The frame, an object and its partner, for each object's first collision that can be tested.

    It needs `span` frames before it and `frames` from it on, and a slot for each of the two.
    """
    collisions = truth["collisions"]
    for hit, removed, partner in np.argwhere(collisions[: len(collisions) - frames + 1]).tolist():
        own = truth["owners"][hit - 1, [removed, partner]]
        is_first = not collisions[:hit, removed].any()
        if hit >= span and is_first and own.min() >= 0 and own[0] != own[1]:
            yield hit, removed, partner


def removal_errors(
    predictor: SlotPredictor, slots: SequenceStore, objects: SequenceStore, frames: int
) -> pd.DataFrame:
    """By episode, how far from a rerun an object is predicted to move, in decoded pixels.

    Just before an object's first collision its slot is taken out, and its partner is rolled forward
    for `frames`. The rerun is the simulator's, without that object. The `unedited_error` is that of
    the same rollout with the slot left in.
    """
    span, rows = predictor.config.history_span, []
    if not objects.details.get("probe"):
        return pd.DataFrame(columns=REMOVAL_COLUMNS)
    probe = np.array(objects.details["probe"])

    def requests() -> Iterator[tuple[tuple[Any, ...], tuple[np.ndarray, np.ndarray]]]:
        for name, video, truth in graded_videos(slots, objects, "without", "removing objects"):
            for hit, removed, partner in first_collisions(truth, span, frames):
                gone, own = truth["owners"][hit - 1, [removed, partner]]
                # The partner's slot goes first and the removed one last, for all cases alike.
                others = np.delete(np.arange(video.shape[1]), [gone, own])
                history = video[None, hit - span : hit][:, :, [own, *others, gone]]
                true = truth["without"][hit - 1 : hit + frames, removed, partner]
                moves = (true[1:] - true[0]) * objects.details["size"][::-1]
                yield (name, history[0, -1, 0], moves), (history[:, :, :-1], history)

    def partner_futures(*histories: np.ndarray) -> torch.Tensor:
        return torch.stack([predictor.rollout(each, frames)[:, :, 0] for each in histories], 1)

    for (name, start, true), (futures,) in across_videos(partner_futures, requests()):
        # Displacements, so that the probe's error about where an object starts cancels.
        rows.append([name, *np.linalg.norm((futures - start) @ probe - true, axis=2).mean(1)])
    return pd.DataFrame(rows, columns=REMOVAL_COLUMNS).groupby("episode", as_index=False).mean()
