"""The data sets of people's hands: EgoDex and EPIC-KITCHENS-100.

EPIC's frame numbers count extracted JPEGs at a rate of their own, so they do not index the videos.
"""

import re
from collections import Counter
from pathlib import Path

from worldloom.data.sources.arrays import open_hdf5
from worldloom.data.sources.folders import VIDEO_SUFFIXES, find_files, find_videos
from worldloom.data.sources.notes import note_absent, note_each
from worldloom.data.sources.recordings import ReadOptions, Recording, Segment, VideoSpan, as_caption
from worldloom.data.sources.tables import column, read_table, seconds
from worldloom.pipeline.errors import WorldloomError

EPIC_COLUMNS = ("narration_id", "video_id", "start_timestamp", "stop_timestamp")


def annotation_of(video: Path) -> Path:
    return video.with_name(video.name.partition(".")[0] + ".hdf5")


def _egodex_recording(video: Path) -> Recording:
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
    return {name: bare.get(name) or _egodex_recording(path) for name, path in videos.items()}


def is_clip_table(name: str) -> bool:
    return bool(re.fullmatch(r"epic_100_(train|validation|test_timestamps)\.csv", name.lower()))


def read_epic(source: Path, options: ReadOptions) -> dict[str, Recording]:
    videos = {path.stem.upper(): path for path in find_files(source, VIDEO_SUFFIXES)}
    clips = set()
    absent = set()
    withheld = set()
    for path in (path for path in find_files(source, (".csv",)) if is_clip_table(path.name)):
        table = read_table(path, EPIC_COLUMNS)
        if "test" in path.name.lower():
            withheld |= {video.upper() for video in column(table, "video_id")} & videos.keys()
            continue
        for line, name, video, *times, narration in zip(
            table.index, *(column(table, key) for key in (*EPIC_COLUMNS, "narration")), strict=True
        ):
            if video.upper() not in videos:
                absent.add(video)
                continue
            start, stop = (seconds(time, f"{path}: line {line}") for time in times)
            if start is None or stop is None or stop <= start:
                raise WorldloomError(
                    f"{path}: line {line}: needs a start_timestamp before its stop_timestamp"
                )
            recording = Recording(
                VideoSpan(videos[video.upper()], start, stop),
                (Segment(narration),) if narration else (),
                group=video, split="test" if "validation" in path.name.lower() else None,
            )  # fmt: skip
            clips.add((video, start, name, recording))
    note_each(
        source, "left out {} video(s) of its test table, which has no narrations", sorted(withheld)
    )
    if not clips:
        raise WorldloomError(
            f"{source}: has EPIC-KITCHENS' tables but no training or validation video, such as "
            f"{min(absent, default='P01_01')}.MP4. "
            "Name a folder that holds both."
        )
    note_absent(source, "video(s)", sorted(absent))
    unused = videos.keys() - withheld - {video.upper() for video, *_ in clips}
    note_each(source, "passed over {} video(s) that no table names", sorted(unused))
    uses = Counter(name for _, _, name, _ in clips)
    if repeated := [name for name, count in uses.items() if count > 1]:
        raise WorldloomError(
            f"{source}: its tables give the narration {repeated[0]} more than once"
        )
    return {name: recording for *_, name, recording in sorted(clips, key=lambda clip: clip[:3])}
