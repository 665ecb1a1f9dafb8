"""A simulator's truth, in `<video>.truth.npz`. It grades the models and never feeds them."""

from collections.abc import Mapping
from pathlib import Path

from worldloom.pipeline.errors import WorldloomError
from worldloom.sources.arrays import read_npz
from worldloom.sources.frames import timeline_of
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
            arrays = read_npz(path, PARTS + POINTS)
            wanted = PARTS + (POINTS if POINTS[0] in arrays else ())
            if lacking := [part for part in wanted if part not in arrays or not arrays[part].ndim]:
                raise WorldloomError(f"{path}: does not hold {', '.join(lacking)}")
            if timeline := timeline_of(recordings[record["name"]]):
                arrays = {part: timeline.placed(rows) for part, rows in arrays.items()}
            parts = {part: arrays[part][:: record["stride"]] for part in wanted}
            frames = len(episodes.sequence(record["name"], "frames"))
            if {len(part) for part in parts.values()} != {frames}:
                raise WorldloomError(f"{path}: is not as long as its video")
            writer.add({"name": record["name"]}, **parts)
