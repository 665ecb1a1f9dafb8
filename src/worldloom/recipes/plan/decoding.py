"""Splitting a source of play into what models may see, and the true state."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from worldloom.data.sources.recordings import Recording
from worldloom.data.sources.splits import SplitConfig, split_recordings
from worldloom.data.sources.video import in_blocks
from worldloom.data.store.sequences import SequenceStore, write_sequences
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.progress import progress
from worldloom.planning.task import Task, seed_of


def split_play(
    source: Path, recordings: Mapping[str, Recording], shares: SplitConfig, seed: int
) -> dict[str, str]:
    """Videos without actions, such as those in which everything moves, train only the encoder."""
    play = {name: found for name, found in recordings.items() if found.actions and found.states}
    if not play:
        raise WorldloomError(
            f"{source}: has no actions and states. plan.source takes Diffusion Policy's Zarr, "
            "DINO-WM's folders, stable-worldmodel's HDF5, or videos with .actions.npy and "
            ".states.npy."
        )
    return dict.fromkeys(recordings, "train") | split_recordings(play, shares, seed)


def write_controls(
    task: Task,
    recordings: Mapping[str, Recording],
    episodes: SequenceStore,
    controls: Path,
    truth: Path,
) -> None:
    """Store `actions` (T, steps_per_frame A) and `proprio` (T, P), and apart from them `states`."""
    width = task.controls.action_dim
    with write_sequences(controls, "controls") as seen, write_sequences(truth, "states") as true:
        names = [
            name
            for name in episodes.names()
            if episodes.has(name, "actions") and recordings[name].states
        ]
        splits = {record["name"]: record["split"] for record in episodes.records}
        extremes = []
        for name, actions in zip(names, episodes.read_many(names, "actions"), strict=True):
            rows = recordings[name].states
            assert rows
            states = np.asarray(rows.read(), np.float32)
            if states.shape != (len(actions), task.state_dim) or not np.isfinite(states).all():
                raise WorldloomError(
                    f"{rows.path}: episode {name} needs {len(actions)} states of {task.state_dim} "
                    f"finite values, and has {states.shape}"
                )
            if actions.shape[1] != width * seen.details.setdefault(
                "steps_per_frame", actions.shape[1] // width
            ):
                raise WorldloomError(
                    f"{rows.path}: episode {name} has actions of {actions.shape[1]} values, unlike "
                    f"the rest or the task's {width} a step"
                )
            record = {"name": name, "split": splits[name]}
            seen.add(record, actions=actions, proprio=task.proprio(states))
            true.add(record, states=states, actions=actions)
            if splits[name] == "train":
                steps = actions.reshape(-1, width)
                extremes += [steps.min(0), steps.max(0)]
        played = task.controls_after(np.array(extremes)) if extremes else task.controls
        seen.details["controls"] = played.model_dump(mode="json")
        true.details.update(seen.details)


def write_variant(task: Task, truth: SequenceStore, episodes: SequenceStore, out: Path) -> None:
    """The same episodes, as a variant of the task renders them."""
    rates = {record["name"]: record["fps"] for record in episodes.records}
    with write_sequences(out, "episodes") as writer:
        writer.details["skipped"] = {}
        for record in progress(truth.records, f"rendering {out.name}", "episode"):
            name = record["name"]
            _, height, width, _ = episodes.sequence(name, "frames").shape
            states, actions = (truth.sequence(name, key)[:] for key in ("states", "actions"))
            actions = actions.reshape(len(states), -1, task.controls.action_dim)
            frames = task.episode_frames((height, width), seed_of(name), states, actions)
            about = {"name": name, "split": record["split"], "fps": rates[name]}
            writer.add(about, frames=in_blocks(frames, None))
