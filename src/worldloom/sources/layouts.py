"""Recognising a source's layout from its files."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from worldloom.pipeline.errors import WorldloomError
from worldloom.sources import pusht
from worldloom.sources.agibot import read_agibot
from worldloom.sources.egodex import annotation_of, read_egodex
from worldloom.sources.epic import is_clip_table, read_epic
from worldloom.sources.lerobot import read_lerobot
from worldloom.sources.recordings import ReadOptions, Recording
from worldloom.sources.video_folder import read_video_folder

Reader = Callable[[Path, ReadOptions], dict[str, Recording]]
HDF5_SUFFIXES = (".h5", ".hdf5")
ARCHIVE_SUFFIXES = (".zst", ".zip", ".tar", ".gz")
# A data set's root is a folder that holds one of these.
MARKERS: dict[str, Reader] = {
    "meta/info.json": read_lerobot,
    "meta/episode_ends": pusht.read_diffusion_policy,
    "seq_lengths.pkl": pusht.read_dino_wm,
    "rel_actions.pth": pusht.read_dino_wm,
    "task_info": read_agibot,
    "proprio_stats": read_agibot,
}


def _data_sets(source: Path) -> Iterator[tuple[Path, Reader]]:
    """The data sets in a folder, however it wraps them."""
    visited = set()
    for name, subfolders, names in os.walk(source, followlinks=True):
        folder = Path(name)
        files = [Path(name, file) for file in sorted(names) if file[0] != "."]
        reader = next(
            (read for marker, read in MARKERS.items() if (folder / marker).exists()), None
        )
        is_new = folder.resolve() not in visited
        visited.add(folder.resolve())
        subfolders[:] = sorted(sub for sub in subfolders if sub[0] != "." and is_new and not reader)
        videos = [file for file in files if file.suffix.lower() == ".mp4"]
        if reader:
            yield folder, reader
        elif any(is_clip_table(file.name) for file in files):
            yield source, read_epic
        elif any(annotation_of(video).is_file() for video in videos):
            yield source, read_egodex
        elif not videos:
            for file in (file for file in files if file.suffix.lower() in HDF5_SUFFIXES):
                if pusht.is_stable_worldmodel(file):
                    yield file, pusht.read_stable_worldmodel


def read_source(source: Path, options: ReadOptions | None = None) -> dict[str, Recording]:
    """Every recording of a file or folder, by episode name."""
    options = options or ReadOptions()
    if source.is_file() and source.suffix.lower() in ARCHIVE_SUFFIXES:
        raise WorldloomError(f"{source}: is an archive. Unpack it first.")
    is_hdf5 = source.is_file() and source.suffix.lower() in HDF5_SUFFIXES
    found: dict[Path, Reader] = (
        {source: pusht.read_stable_worldmodel} if is_hdf5 else dict(_data_sets(source))
    )
    if options != ReadOptions() and not {read_lerobot, read_agibot} & set(found.values()):
        raise WorldloomError(f"{source}: has no cameras or action keys to choose from")
    if not found:
        return read_video_folder(source)
    if source in found and len(found) > 1:
        raise WorldloomError(f"{source}: holds data sets of different kinds. Name one of them.")
    recordings = {
        f"{path.relative_to(source).as_posix()}/{name}" if len(found) > 1 else name: recording
        for path, reader in found.items()
        for name, recording in reader(path, options).items()
    }
    if not recordings:
        raise WorldloomError(f"{source}: none of its episodes has all its files")
    return recordings
