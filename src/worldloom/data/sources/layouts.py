"""Recognising a source's layout from its files."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from worldloom.data.sources import pusht
from worldloom.data.sources.agibot import read_agibot
from worldloom.data.sources.arrays import open_hdf5
from worldloom.data.sources.egocentric import annotation_of, is_clip_table, read_egodex, read_epic
from worldloom.data.sources.folders import VIDEO_SUFFIXES, find_files, video_files
from worldloom.data.sources.lerobot.reader import read_lerobot
from worldloom.data.sources.minari import is_minari, read_minari
from worldloom.data.sources.notes import some_of
from worldloom.data.sources.recordings import ReadOptions, Recording
from worldloom.data.sources.rlds import SHARD, read_rlds
from worldloom.data.sources.robomimic import is_robomimic, read_robomimic
from worldloom.data.sources.video_folder import (
    frame_folders,
    note_unread,
    read_frame_folders,
    read_video_folder,
)
from worldloom.pipeline.errors import WorldloomError, printable
from worldloom.pipeline.links import walk

Reader = Callable[[Path, ReadOptions], dict[str, Recording]]
HDF5_SUFFIXES = (".h5", ".hdf5")
ARCHIVE_SUFFIXES = (".zst", ".zip", ".tar", ".gz")
KNOWN = (
    f"videos ({' '.join(VIDEO_SUFFIXES)}), folders of numbered frames, LeRobot v2 and v3, RLDS, "
    "robomimic's and LIBERO's HDF5, Minari, EgoDex, AgiBot World, EPIC-KITCHENS-100, CLEVRER, and "
    "the Push-T sets of Diffusion Policy, DINO-WM and stable-worldmodel"
)
# A data set's root is a folder that holds one of these.
MARKERS: dict[str, Reader] = {
    "meta/info.json": read_lerobot,
    "meta/episode_ends": pusht.read_diffusion_policy,
    "seq_lengths.pkl": pusht.read_dino_wm,
    "rel_actions.pth": pusht.read_dino_wm,
    "task_info": read_agibot,
    "proprio_stats": read_agibot,
}
# The readers that each option means something to.
TAKERS: dict[str, set[Reader]] = {
    "camera": {read_minari, read_lerobot, read_agibot, read_rlds, read_robomimic},
    "action_key": {read_lerobot, read_agibot, read_rlds, read_robomimic},
    "caption_key": {read_lerobot, read_rlds},
    "source_fps": {read_minari, read_frame_folders, read_rlds, read_robomimic},
}


def _unknown(source: Path, holds: str) -> WorldloomError:
    return WorldloomError(f"{source}: {holds}. The known layouts are {KNOWN}.")


def _unreadable_hdf5(path: Path, options: ReadOptions) -> dict[str, Recording]:
    return {"": Recording(path, problem=f"{path}: is truncated, a Git LFS pointer or not HDF5")}


def _hdf5_reader(path: Path) -> Reader | None:
    try:
        with open_hdf5(path) as file:
            if "ep_len" in file:
                return pusht.read_stable_worldmodel
            return read_robomimic if is_robomimic(file) else None
    except WorldloomError:
        return _unreadable_hdf5


def _data_sets(source: Path) -> Iterator[tuple[Path, Reader]]:
    """The data sets in a folder, however it wraps them."""
    for folder, subfolders, names in walk(source):
        files = [folder / name for name in names]
        reader = next((read for name, read in MARKERS.items() if (folder / name).exists()), None)
        if "features.json" in names and any(map(SHARD.fullmatch, names)):
            reader = read_rlds
        elif is_minari(folder):
            reader = read_minari
        videos = [file for file in files if file.suffix.lower() == ".mp4"]
        if reader:
            subfolders.clear()
            yield folder, reader
        elif any(map(is_clip_table, names)):
            yield source, read_epic
        elif any(annotation_of(video).is_file() for video in videos):
            yield source, read_egodex
        elif not videos:
            for file in (file for file in files if file.suffix.lower() in HDF5_SUFFIXES):
                if reader := _hdf5_reader(file):
                    yield file, reader


def _read_videos(source: Path, options: ReadOptions) -> dict[str, Recording]:
    return read_video_folder(source)


def _layout_of_file(source: Path) -> Reader:
    if source.suffix.lower() in ARCHIVE_SUFFIXES:
        raise WorldloomError(f"{source}: is an archive. Unpack it first.")
    if SHARD.fullmatch(source.name):
        raise WorldloomError(f"{source}: is one shard. Name the folder that holds features.json.")
    if source.suffix.lower() not in HDF5_SUFFIXES:
        return _read_videos
    with open_hdf5(source) as file:
        keys = list(file)
    if reader := _hdf5_reader(source):
        return reader
    raise _unknown(source, f"is HDF5 of an unknown layout, with {some_of(keys) or 'nothing'} in it")


def _layouts(source: Path) -> Mapping[Path, Reader]:
    if source.is_file():
        return {source: _layout_of_file(source)}
    if not source.is_dir():
        raise WorldloomError(f"{source}: no such file or folder")
    found = dict(_data_sets(source))
    if source in found and len(found) > 1:
        raise WorldloomError(f"{source}: holds data sets of different kinds. Name one of them.")
    if source in found:
        return found
    files = find_files(source, None)
    if found:
        note_unread(
            source, [path for path in files if found.keys().isdisjoint((path, *path.parents))]
        )
        return found
    if video_files(source):
        return {source: _read_videos}
    if frame_folders(source):
        return {source: read_frame_folders}
    kinds = some_of(sorted({path.suffix.lower() or path.name for path in files}))
    raise _unknown(source, f"no videos or known layout here{f', only {kinds}' if kinds else ''}")


def read_source(source: Path, options: ReadOptions | None = None) -> dict[str, Recording]:
    """Every recording of a file or folder, by episode name."""
    options = options or ReadOptions()
    found = _layouts(source)
    for option in options.model_dump(exclude_none=True):
        if TAKERS[option].isdisjoint(found.values()):
            raise WorldloomError(
                f"{source}: has no {option.replace('_', ' ')} to choose. Leave that option out."
            )
    recordings = {
        printable(
            Path(path.relative_to(source), name).as_posix() if len(found) > 1 else name
        ): recording
        for path, reader in found.items()
        for name, recording in reader(path, options).items()
    }
    if not recordings:
        raise WorldloomError(f"{source}: none of its episodes has all its files")
    return recordings
