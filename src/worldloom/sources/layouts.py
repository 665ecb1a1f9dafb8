"""Recognising a source's layout from its files."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from worldloom.errors import WorldloomError
from worldloom.sources import pusht
from worldloom.sources.recordings import Recording
from worldloom.sources.video_folder import read_video_folder

Reader = Callable[[Path], dict[str, Recording]]
HDF5_SUFFIXES = (".h5", ".hdf5")


def _reader_of(folder: Path) -> Reader | None:
    if (folder / "meta/episode_ends").is_dir():
        return pusht.read_diffusion_policy
    if (folder / "seq_lengths.pkl").is_file() or (folder / "rel_actions.pth").is_file():
        return pusht.read_dino_wm
    return None


def _data_sets(source: Path) -> Iterator[tuple[Path, Reader]]:
    """The data sets in a folder, however it wraps them."""
    for name, subfolders, files in os.walk(source):
        subfolders[:] = sorted(sub for sub in subfolders if not sub.startswith("."))
        if reader := _reader_of(Path(name)):
            subfolders.clear()
            yield Path(name), reader
        elif not any(file.lower().endswith(".mp4") for file in files):
            tables = (Path(name, file) for file in sorted(files) if not file.startswith("."))
            for path in (path for path in tables if path.suffix.lower() in HDF5_SUFFIXES):
                if "ep_len" in pusht.open_hdf5(path):
                    yield path, pusht.read_stable_worldmodel


def read_source(source: Path) -> dict[str, Recording]:
    """Every recording of a file or folder, by episode name."""
    if source.name.lower().endswith(".zst"):
        raise WorldloomError(f"{source}: is compressed. Unpack it with `zstd -d`.")
    if source.is_file() and source.suffix.lower() in HDF5_SUFFIXES:
        return pusht.read_stable_worldmodel(source)
    found = dict(_data_sets(source))
    if not found:
        return read_video_folder(source)
    return {
        f"{path.relative_to(source).as_posix()}/{name}" if len(found) > 1 else name: recording
        for path, reader in found.items()
        for name, recording in reader(path).items()
    }
