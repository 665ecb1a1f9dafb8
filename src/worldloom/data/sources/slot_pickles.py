"""The slots that C-JEPA's authors published, as a slot store."""

import re
from pathlib import Path

import numpy as np

from worldloom.data.sources.arrays import read_pickle
from worldloom.data.store.sequences import SequenceStore, write_sequences
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.progress import progress


def convert_slots(path: Path, out: Path) -> int:
    """From {split: {file name: (T, N, D)}} to episodes named `<split>/<name>`. Returns how many."""
    splits = read_pickle(path)
    if not (
        isinstance(splits, dict)
        and all(isinstance(part, dict) for part in splits.values())
        and any(splits.values())
    ):
        raise WorldloomError(f"{path}: does not hold slots, as {{split: {{file name: array}}}}")
    videos = [(split, name) for split, part in splits.items() for name in part]
    shape = None
    with write_sequences(out, "slots") as writer:
        for split, name in progress(videos, "converting slots", "video"):
            slots = splits[split].pop(name)  # so that memory falls as the store grows
            if (
                not isinstance(slots, np.ndarray)
                or slots.ndim != 3
                or slots.shape[1:] != (shape := shape or slots.shape[1:])
            ):
                raise WorldloomError(
                    f"{path}: {split} {name} is not an array (T, N, D) like the others"
                )
            if not np.isfinite(slots).all():
                raise WorldloomError(f"{path}: {split} {name} has NaN or infinite slots")
            writer.add({"name": f"{split}/{Path(str(name)).stem}"}, slots=slots.astype(np.float32))
    return len(videos)


def _scene(name: str) -> int | str:
    """`video_00012` and `12_pixels` are the same scene."""
    stem = name.rpartition("/")[2]
    match = re.fullmatch(r"video_(\d+)|(\d+)_pixels", stem, re.IGNORECASE)
    return int(match[1] or match[2]) if match else stem


def match_slots(published: SequenceStore, episodes: SequenceStore, out: Path) -> None:
    """Store the published slots of each decoded episode, under its name and at its frame rate."""
    names = {_scene(name): name for name in published.names()}
    records = [record for record in episodes.records if _scene(record["name"]) in names]
    lacking = [name for name in episodes.names() if _scene(name) not in names]
    if {record["split"] for record in records} != {record["split"] for record in episodes.records}:
        raise WorldloomError(
            f"{published.path}: has no slots for a whole split of the videos, such as {lacking[0]}"
        )
    if lacking:  # the SAVi file lacks one scene
        print(f"{published.path}: has no slots for {len(lacking)} video(s), such as {lacking[0]}")
    with write_sequences(out, "slots") as writer:
        for record in progress(records, "matching slots", "video"):
            slots = published.sequence(names[_scene(record["name"])], "slots")[:: record["stride"]]
            if len(slots) != (frames := len(episodes.sequence(record["name"], "frames"))):
                raise WorldloomError(
                    f"{published.path}: has {len(slots)} frames of slots for the {frames} of "
                    f"{record['name']}"
                )
            writer.add({key: record[key] for key in ("name", "split", "fps")}, slots=slots)
