"""Splitting a Push-T source into what models may see, and the block's true state."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from worldloom.pipeline.errors import WorldloomError
from worldloom.sources.recordings import Recording
from worldloom.sources.splits import SplitConfig, split_recordings
from worldloom.store.pusht import PROPRIO
from worldloom.store.sequences import SequenceStore, write_sequences


def split_play(
    source: Path, recordings: Mapping[str, Recording], shares: SplitConfig, seed: int
) -> dict[str, str]:
    """Videos without actions, such as those in which everything moves, train only the encoder."""
    play = {name: found for name, found in recordings.items() if found.actions and found.states}
    if not play:
        raise WorldloomError(
            f"{source}: has no Push-T actions and states. plan.source takes Diffusion Policy's "
            "Zarr, "
            "DINO-WM's folders, stable-worldmodel's HDF5, or videos with .actions.npy and "
            ".states.npy."
        )
    return dict.fromkeys(recordings, "train") | split_recordings(play, shares, seed)


def write_controls(
    recordings: Mapping[str, Recording], episodes: SequenceStore, controls: Path, truth: Path
) -> None:
    """Store `actions` (T, 2 steps_per_frame) and `proprio` (T, 4), and apart from them `states`."""
    with write_sequences(controls, "controls") as seen, write_sequences(truth, "states") as true:
        names = [
            name
            for name in episodes.names()
            if episodes.has(name, "actions") and recordings[name].states
        ]
        splits = {record["name"]: record["split"] for record in episodes.records}
        for name, actions in zip(names, episodes.read_many(names, "actions"), strict=True):
            rows = recordings[name].states
            assert rows
            states = np.asarray(rows.read(), np.float32)
            if states.shape != (len(actions), 7) or not np.isfinite(states).all():
                raise WorldloomError(
                    f"{rows.path}: episode {name} needs {len(actions)} states of 7 finite values, "
                    f"and has {states.shape}"
                )
            if actions.shape[1] != 2 * seen.details.setdefault(
                "steps_per_frame", actions.shape[1] // 2
            ):
                raise WorldloomError(
                    f"{rows.path}: episode {name} has actions of {actions.shape[1]} values, unlike "
                    "the rest or Push-T's pairs"
                )
            record = {"name": name, "split": splits[name]}
            seen.add(record, actions=actions, proprio=states[:, PROPRIO])
            true.add(record, states=states)
        true.details.update(seen.details)
