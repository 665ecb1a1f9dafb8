"""EgoDex: `<part>/<task>/<n>.mp4`, each beside an HDF5 file whose attributes describe it."""

from pathlib import Path

from worldloom.pipeline.errors import WorldloomError
from worldloom.sources.arrays import open_hdf5
from worldloom.sources.captions import as_caption
from worldloom.sources.folders import find_videos
from worldloom.sources.notes import note_absent
from worldloom.sources.recordings import ReadOptions, Recording, Segment


def annotation_of(video: Path) -> Path:
    return video.with_name(video.name.partition(".")[0] + ".hdf5")


def _recording(video: Path) -> Recording:
    try:
        with open_hdf5(annotation_of(video)) as file:
            about = {
                key: as_caption(value if isinstance(value, bytes) else str(value))
                for key, value in file.attrs.items()
            }
    except WorldloomError as error:
        return Recording(video, problem=str(error))
    # A reversible task is described in both directions, and this says which one the clip shows.
    key = "llm_description2" if about.get("which_llm_description") == "2" else "llm_description"
    caption = about.get(key)
    part = video.absolute().parent.parent.name
    session = about.get("session_name")
    return Recording(
        video,
        (Segment(caption),) if caption else (),
        group=f"{part}/{session}" if session else None,
        split="test" if part == "test" else None,
    )


def read_egodex(source: Path, options: ReadOptions) -> dict[str, Recording]:
    videos = {name.removesuffix(".h264"): path for name, path in find_videos(source).items()}
    bare = {
        name: Recording(path) for name, path in videos.items() if not annotation_of(path).is_file()
    }
    note_absent(source, "annotation(s)", list(bare))
    return {name: bare.get(name) or _recording(path) for name, path in videos.items()}
