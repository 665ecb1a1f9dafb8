"""A simulator's truth, in `<video>.truth.npz`. It grades the models and never feeds them."""

from collections.abc import Mapping
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from worldloom.pipeline.errors import WorldloomError
from worldloom.sources.recordings import Recording
from worldloom.store.sequences import SequenceStore, write_sequences

PARTS = ("masks", "tracks", "visible")
# With these, the body and what it handles are scored apart.
POINTS = ("points", "points_visible", "points_on_body", "points_held")


def write_truth(recordings: Mapping[str, Recording], episodes: SequenceStore, out: Path) -> None:
    """Store the held-out episodes' masks (T, H, W), tracks (T, N, 2), visible (T, N) and POINTS."""
    with write_sequences(out, "truth") as writer:
        for record in episodes.records:
            path = recordings[record["name"]].path.with_suffix(".truth.npz")
            if record["split"] == "train" or not path.is_file():
                continue
            wanted: tuple[str, ...] = PARTS
            try:
                with np.load(path, allow_pickle=False) as arrays:
                    wanted += POINTS if POINTS[0] in arrays else ()
                    parts = {part: arrays[part][:: record["stride"]] for part in wanted}
            except (BadZipFile, KeyError, ValueError) as error:
                raise WorldloomError(
                    f"{path}: does not hold {', '.join(wanted)}: {error}"
                ) from None
            frames = len(episodes.sequence(record["name"], "frames"))
            if {len(part) for part in parts.values()} != {frames}:
                raise WorldloomError(f"{path}: is not as long as its video")
            writer.add({"name": record["name"]}, **parts)
