"""How well slots hold the poses of block and pusher."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import pandas as pd

from worldloom.pipeline.progress import progress
from worldloom.slots.encoder import SavedEncoder
from worldloom.stats.linear_probe import LinearProbe
from worldloom.store.pusht import ANGLE, ARENA, BLOCK, PUSHER, on_block, turn_between
from worldloom.store.sequences import SequenceStore

MAX_VIDEOS, FRAMES = 100, 16  # of a split, and of a video
MAX_VALUES = 512  # that a probe reads, of all of a frame's patches
ERRORS = ("block_error", "angle_error", "pusher_error")
ON_THE_BLOCK = ((-40, 15), (0, 15), (40, 15), (0, 60), (0, 100))


def _slot_at(labels: np.ndarray, slots: np.ndarray, points: np.ndarray) -> np.ndarray:
    """In each frame, the slot (T, D) that most of the arena's `points` (T, n, 2) belong to."""
    x, y = (np.clip(points / ARENA, 0, 0.999) * labels.shape[:0:-1]).astype(int).transpose(2, 0, 1)
    times = np.arange(len(labels))
    return slots[times, [np.bincount(votes).argmax() for votes in labels[times[:, None], y, x]]]


def grade_poses(
    encoder: SavedEncoder, episodes: SequenceStore, slots: SequenceStore, truth: SequenceStore
) -> pd.DataFrame:
    """For test videos, the ERRORS of linear probes that were fitted on validation videos.

    Each probe reads the slot that covers its object, or without masks the whole frame. Errors
    are in the arena's pixels and degrees.
    The `guess_` columns are those of always answering the mean.
    """

    def examples(split: str) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
        for name in progress(truth.names(split)[:MAX_VIDEOS], f"probing {split} slots", "video"):
            states = truth.sequence(name, "states")[:]
            rows = np.unique(np.linspace(0, len(states) - 1, FRAMES).astype(int))
            states = states[rows]
            found = slots.sequence(name, "slots")[rows]
            if encoder.by_place or not encoder.has_masks:
                whole = found.reshape(len(found), -1)[:, :: -(-found[0].size // MAX_VALUES)]
                yield name, states, whole, whole
                continue
            labels = encoder.pixel_slots(episodes.sequence(name, "frames")[rows], found)
            block = np.stack([on_block(states, point) for point in ON_THE_BLOCK], 1)
            yield (
                name,
                states,
                _slot_at(labels, found, block),
                _slot_at(labels, found, states[:, None, PUSHER]),
            )

    def errors(pose: np.ndarray, position: np.ndarray, states: np.ndarray) -> list[float]:
        turn = turn_between(np.arctan2(pose[..., 3], pose[..., 2]), states[:, ANGLE])
        distances = (
            np.linalg.norm(d, axis=1).mean()
            for d in (pose[..., :2] - states[:, BLOCK], position - states[:, PUSHER])
        )
        return [next(distances), np.degrees(turn).mean(), next(distances)]

    # Kept in a list, these small arrays would stop the heap from reusing the masks' large blocks.
    fitting = examples("validation")
    first = next(fitting)
    width = first[2].shape[1]
    pose = LinearProbe(width, 4)
    position = LinearProbe(width, 2)
    for _, states, block, pusher in chain([first], fitting):
        pose.add(block, np.c_[states[:, BLOCK], np.cos(states[:, ANGLE]), np.sin(states[:, ANGLE])])
        position.add(pusher, states[:, PUSHER])
    rows = [
        [
            name,
            *errors(pose.predict(block), position.predict(pusher), states),
            *errors(pose.mean_target, position.mean_target, states),
        ]
        for name, states, block, pusher in examples("test")
    ]
    return pd.DataFrame(rows, columns=["episode", *ERRORS, *(f"guess_{error}" for error in ERRORS)])
