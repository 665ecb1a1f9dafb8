"""Labelling a source, and writing that as one table or into a copy of a LeRobot data set."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from worldloom.cli.labelling.episodes import LATENT, Labeller, Labels
from worldloom.cli.labelling.lerobot import vectors, write_lerobot
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.progress import progress
from worldloom.sources.frames import frame_rate
from worldloom.sources.layouts import read_source
from worldloom.sources.recordings import ReadOptions, Recording, StoredFrames
from worldloom.store.episodes import Episode, open_episodes
from worldloom.store.folders import MANIFEST, staged, staged_file

TABLE = "latent_actions.parquet"
BLOCK_FRAMES = 64


def _stored(source: Path, episode: Episode) -> Recording:
    frames = episode.frames
    return Recording(
        StoredFrames(source, episode.fps or 1, len(frames), lambda: frames.blocks(BLOCK_FRAMES))
    )


def _recordings(source: Path, camera: str | None) -> dict[str, Recording]:
    if (source / MANIFEST).is_file():
        return {episode.name: _stored(source, episode) for episode in open_episodes(source)}
    return read_source(source, ReadOptions(camera=camera))


def _labelled(
    recordings: Mapping[str, Recording], labeller: Labeller, skip_bad: bool
) -> Iterator[tuple[str, Labels]]:
    skipped = []
    for name, recording in progress(recordings.items(), "labelling", "episode"):
        try:
            yield name, labeller.labels(recording)
        except WorldloomError as error:
            if not skip_bad:
                raise
            skipped.append(error)
            print(f"skipped {error}")
    if len(skipped) == len(recordings):
        raise WorldloomError(f"no video could be used. The first: {skipped[0]}")


def _table(name: str, fps: float, labels: Labels) -> pa.Table:
    frames = np.arange(len(labels[LATENT]))
    about = {"episode": [name] * len(frames), "frame_index": frames, "timestamp": frames / fps}
    return pa.table(about | {column: vectors(rows) for column, rows in labels.items()})


def _write_table(
    path: Path, labelled: Iterator[tuple[str, Labels]], recordings: Mapping[str, Recording]
) -> None:
    tables = (_table(name, frame_rate(recordings[name]), labels) for name, labels in labelled)
    first = next(tables)
    with pq.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def write_labels(
    source: Path, out: Path, labeller: Labeller, camera: str | None, skip_bad: bool
) -> None:
    """`out` appears only once it is whole."""
    if out.resolve().is_relative_to(source.resolve()):
        raise WorldloomError(f"{out}: is inside the source {source}, which is never written to")
    as_file = out.suffix.lower() == ".parquet"
    if out.exists() and (as_file or out.is_file() or any(out.iterdir())):
        raise WorldloomError(f"{out}: already holds something. Name a new file or folder.")
    recordings = _recordings(source, camera)
    labelled = _labelled(recordings, labeller, skip_bad)
    if as_file:
        with staged_file(out) as path:
            _write_table(path, labelled, recordings)
    elif (source / "meta/info.json").is_file():
        with staged(out) as folder:
            write_lerobot(source, folder, labelled, labeller.widths, skip_bad)
    else:
        with staged(out) as folder:
            _write_table(folder / TABLE, labelled, recordings)
        out /= TABLE
    print(f"Wrote {' and '.join(labeller.widths)} to {out}.")
