"""Labelling a source, and writing that as one table or into a copy of a LeRobot data set."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from worldloom.data.sources.frames import frame_rate
from worldloom.data.sources.layouts import read_source
from worldloom.data.sources.notes import collected_notes, note
from worldloom.data.sources.recordings import ReadOptions, Recording, StoredFrames, choose
from worldloom.data.store.episodes import Episode, open_episodes
from worldloom.data.store.folders import MANIFEST, require_apart, staged, staged_file
from worldloom.data.store.sequences import SequenceStore
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.progress import progress
from worldloom.recipes.cdlam.labelling.episodes import LATENT, Labeller, Labels
from worldloom.recipes.cdlam.labelling.lerobot import vectors, write_lerobot

TABLE = "latent_actions.parquet"
BLOCK_FRAMES = 64


def _stored(source: Path, episode: Episode, cameras: tuple[str, ...]) -> Recording:
    frames = episode.frames
    return Recording(
        StoredFrames(source, episode.fps or 1, len(frames), lambda: frames.blocks(BLOCK_FRAMES)),
        cameras=cameras,
    )


def _read(source: Path, options: ReadOptions) -> dict[str, Recording]:
    if not (source / MANIFEST).is_file():
        return read_source(source, options)
    if options.source_fps:
        raise WorldloomError(
            f"{source}: is a store, which states its rate. Leave --source-fps out."
        )
    records = SequenceStore(source, "episodes").records
    cameras = {row["name"]: tuple(row.get("cameras") or ()) for row in records}
    for own in filter(None, set(cameras.values())) if options.camera else ():
        if (camera := choose(source, "camera", options.camera, own)) != own[0]:
            raise WorldloomError(
                f"{source}: holds the camera {own[0]}, and not {camera}. Ingest its source again "
                f"with --camera {camera}, or label it as it is with --camera {own[0]}."
            )
    return {e.name: _stored(source, e, cameras[e.name]) for e in open_episodes(source)}


def _trained_camera(source: Path, present: Sequence[str], trained: Sequence[str]) -> str | None:
    """Of a source's cameras, the one that the model knows, by its name or that name's last part."""

    def ending(name: str) -> str:
        return re.split("[./]", name.lower())[-1]

    known = [name for name in present if name in trained] or [
        name for name in present if ending(name) in map(ending, trained)
    ]
    if len(known) == 1:
        return known[0]
    cause = f"{source}: has {', '.join(present)}, and the model knows {', '.join(trained)}."
    if len(present) > 1:
        raise WorldloomError(f"{cause} Name the camera to label with --camera.")
    print(f"Warning: {cause} Latents from another view may mean less.")
    return None


def _recordings(source: Path, options: ReadOptions, trained: Sequence[str]) -> dict[str, Recording]:
    """Unless the options name a camera, it is the one that the model was `trained` on."""
    with collected_notes() as notes:
        recordings = _read(source, options)
    present = next((found.cameras for found in recordings.values() if found.cameras), ())
    if present and trained and not options.camera:
        if camera := _trained_camera(source, present, trained):
            print(f"Reading the camera {camera}, on which the model was trained.")
        if camera not in (None, present[0]):
            return _read(source, options.model_copy(update={"camera": camera}))
    for text in notes:
        note(text)
    return recordings


def _labelled(
    recordings: Mapping[str, Recording], labeller: Labeller, skip_bad: bool
) -> Iterator[tuple[str, Labels]]:
    if not skip_bad:  # most bad files show in their headers, before the long work
        for recording in recordings.values():
            frame_rate(recording)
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
    source: Path, out: Path, labeller: Labeller, options: ReadOptions, skip_bad: bool
) -> None:
    """`out` appears only once it is whole."""
    require_apart(out, source)
    as_file = out.suffix.lower() == ".parquet"
    if out.exists() and (as_file or out.is_file() or any(out.iterdir())):
        raise WorldloomError(f"{out}: already holds something. Name a new file or folder.")
    recordings = _recordings(source, options, labeller.cameras)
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
