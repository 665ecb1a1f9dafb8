"""What a predictor makes of hiding an object, or of removing one, against what truly happens.

Both read a store of `objects`, which says which slot holds each true object in each frame.
"""

from array import array
from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch

from worldloom.cjepa.predictor import SlotPredictor
from worldloom.progress import progress
from worldloom.store.sequences import SequenceStore

MAX_WINDOWS = 12  # of a video
INFLUENCE_COLUMNS = {
    "episode": int, "frame": int, "hidden": int, "affected": int,
    "influence": float, "distance": float, "collide": bool,
}  # fmt: skip
REMOVAL_COLUMNS = ["episode", "edited_error", "unedited_error"]


def _test_videos(
    slots: SequenceStore, objects: SequenceStore, needed: str, label: str
) -> Iterator[tuple[str, np.ndarray, dict[str, np.ndarray]]]:
    names = [name for name in objects.names() if objects.has(name, needed)]
    keys = dict.fromkeys(["owners", "places", "collisions", needed])
    columns = (objects.read_many(names, key) for key in keys)
    found = zip(names, slots.read_many(names, "slots"), *columns, strict=True)
    for name, video, *truth in progress(found, label, "video", len(names)):
        yield name, video, dict(zip(keys, truth, strict=True))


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
    config, names, values = predictor.config, list[str](), array("d")
    past, skip = config.history, config.frameskip
    for name, video, truth in _test_videos(slots, objects, "collisions", "hiding objects"):
        starts = np.unique(np.linspace(0, len(video) - config.window_span, MAX_WINDOWS).astype(int))
        times = starts[:, None] + skip * np.arange(past + config.future)
        owners = truth["owners"][times[:, past - 1]]
        # Each window once whole, then once for each object's slot hidden.
        window, slot = np.nonzero(
            np.c_[
                np.ones(len(times), bool), (owners[..., None] == np.arange(video.shape[1])).any(1)
            ]
        )
        clips = torch.from_numpy(video[times[window]]).to(predictor.normaliser.mean)
        hidden = torch.from_numpy(
            (slot[:, None, None] - 1 == np.arange(video.shape[1])) & (np.arange(past)[:, None] > 0)
        )
        predicted = predictor(clips[:, :past], hidden.to(clips.device))
        errors = np.full((len(times), video.shape[1] + 1, video.shape[1]), np.nan)
        errors[window, slot] = (predicted - clips[:, past:]).square().mean((1, 3)).cpu()
        for frames, own, error in zip(times, owners, errors, strict=True):
            now, places = frames[past - 1], truth["places"][frames[past - 1]]
            distances = np.linalg.norm(places[:, None] - places, axis=2)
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


def removal_errors(
    predictor: SlotPredictor, slots: SequenceStore, objects: SequenceStore, frames: int
) -> pd.DataFrame:
    """By episode, how far from a rerun an object is predicted to move, in decoded pixels.

    Just before an object's first collision its slot is taken out, and its partner is rolled forward
    for `frames`. The rerun is the simulator's, without that object. The `unedited_error` is that of
    the same rollout with the slot left in. A linear probe reads positions from slots.
    """
    span, rows = predictor.config.history_span, []
    if not objects.details.get("probe"):
        return pd.DataFrame(columns=REMOVAL_COLUMNS)
    for name, video, truth in _test_videos(slots, objects, "without", "removing objects"):
        probe, size = np.array(objects.details["probe"]), objects.details["size"][::-1]
        for hit, removed, partner in np.argwhere(truth["collisions"][: len(video) - frames + 1]):
            own = truth["owners"][hit - 1, [removed, partner]]
            if (
                hit < span
                or truth["collisions"][:hit, removed].any()
                or own.min() < 0
                or own[0] == own[1]
            ):
                continue
            history, true = (
                video[hit - span : hit],
                truth["without"][hit - 1 : hit + frames, removed, partner],
            )
            edited = predictor.rollout(np.delete(history, own[0], 1), frames)[
                :, own[1] - (own[1] > own[0])
            ]
            # Displacements, so that the probe's error about where an object starts cancels.
            moves = (
                (future.cpu().numpy() - history[-1, own[1]]) @ probe
                for future in (edited, predictor.rollout(history, frames)[:, own[1]])
            )
            rows.append(
                [
                    name,
                    *(
                        np.linalg.norm(move - size * (true[1:] - true[0]), axis=1).mean()
                        for move in moves
                    ),
                ]
            )
    return pd.DataFrame(rows, columns=REMOVAL_COLUMNS).groupby("episode", as_index=False).mean()
