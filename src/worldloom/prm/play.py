"""Reading the store of random play by game."""

import numpy as np
import torch

from worldloom.data.store.sequences import SequenceStore


def episodes_by_game(play: SequenceStore, *splits: str) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for record in play.records:
        if record["split"] in splits:
            found.setdefault(record["game"], []).append(record["name"])
    return found


def mean_frame(play: SequenceStore, names: list[str]) -> torch.Tensor:
    """(H, W, 3) in 0..1."""
    return torch.from_numpy(
        np.mean([video.mean(0) for video in play.read_many(names, "frames")], 0) / 255
    ).float()
