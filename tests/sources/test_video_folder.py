import numpy as np
import pytest
from helpers import frame_numbers, numbered_video

import worldloom
from worldloom.pipeline.errors import WorldloomError
from worldloom.sources.ingest import ingest
from worldloom.sources.recordings import Segment
from worldloom.sources.video_folder import read_video_folder
from worldloom.store.sequences import SequenceStore

CAPTION = "stir the café, gently"


@pytest.fixture
def folder(tmp_path):
    numbered_video(tmp_path / "in/day 1/Clip.mp4", fps=10)
    numbered_video(tmp_path / "in/007.mp4", fps=10)
    return tmp_path / "in"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (f'video,caption\nday 1/Clip.mp4,"{CAPTION}"\n007.mp4,\n', "utf-8"),
        (f"Video;Caption;\r\n;;\r\nday 1\\clip.MP4;{CAPTION};\r\n", "utf-8-sig"),
        (f"My videos\n\n caption \tVIDEO\n{CAPTION}\tClip\n", "utf-16"),
        (f"sep=;\nvideo;caption\n/old/disk/Clip.mp4; {CAPTION} \nabsent.mp4;open\n", "cp1252"),
    ],
)
def test_caption_tables_as_spreadsheets_save_them(folder, text, encoding):
    (folder / "Captions.CSV").write_bytes(text.encode(encoding))
    segments = {name: found.segments for name, found in read_video_folder(folder).items()}
    assert segments == {"007": (), "day 1/Clip": (Segment(CAPTION),)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,text\n007.mp4,open", "no row names the column.* video, caption"),
        ("video,caption\n007.mp4,open, then close", "line 2 has more cells"),
        ('video,caption\n007.mp4,"open\nClip.mp4,close\n', "line 3"),
        ("video,caption\nother.mp4,open", "names none of the videos"),
        ("video,caption,start\n007,open,soon", "line 2: 'soon' is not a time"),
        ("video,caption,start,stop\n007,open,2,1", "before its start"),
    ],
)
def test_a_table_that_is_ambiguous_is_named(folder, text, message):
    (folder / "captions.csv").write_text(text)
    with pytest.raises(WorldloomError, match=f"captions.csv: .*{message}"):
        read_video_folder(folder)


def test_frames_actions_and_captions_line_up_at_a_stride(folder, tmp_path):
    np.save(folder / "007.actions.npy", np.arange(12.0))
    (folder / "captions.csv").write_text(
        "video;caption;start;stop\n007;close;00:00:00.6;\n007;open;0;0,6"
    )
    ingest(read_video_folder(folder), tmp_path / "out", max_fps=3.3)
    episode, other = worldloom.open_episodes(tmp_path / "out")
    assert frame_numbers(episode.frames) == episode.actions[:, 0].tolist() == [0, 3, 6, 9]
    assert (episode.caption, other.caption, other.actions) == ("open; close", None, None)
    store = SequenceStore(tmp_path / "out", "episodes")
    assert store.sequence("007", "action_sums")[:, 0].tolist() == [3, 12, 21, 30]
    assert [(s["start"], s["stop"]) for s in store.records[0]["segments"]] == [(0, 2), (2, 4)]


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        (np.zeros((9, 2)), "has 9 actions, for 12 frames"),
        (np.where(np.arange(12) == 5, np.nan, 0), "the action at frame 5 is NaN"),
        (np.array([print] * 12), "not a NumPy array of numbers"),
    ],
)
def test_bad_actions_are_named_or_skipped(folder, tmp_path, actions, message):
    np.save(folder / "007.actions.npy", actions)
    with pytest.raises(WorldloomError, match=f"007.actions.npy: {message}"):
        ingest(read_video_folder(folder), tmp_path / "out")
    assert list(ingest(read_video_folder(folder), tmp_path / "out", skip_bad=True)) == ["007"]
    assert len(worldloom.open_episodes(tmp_path / "out")) == 1
