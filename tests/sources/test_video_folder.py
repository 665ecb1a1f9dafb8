import os

import numpy as np
import pytest
from helpers import command, frame_numbers, numbered_video

import worldloom
from worldloom.data.sources.ingest import ingest
from worldloom.data.sources.recordings import Segment
from worldloom.data.sources.tables import column, read_table
from worldloom.data.sources.video_folder import read_video_folder
from worldloom.data.store.sequences import SequenceStore
from worldloom.pipeline.errors import WorldloomError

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
        (f'video,caption\nday\xa01/Clip,"{CAPTION}"'.replace(" ", "\xa0"), "utf-8"),
        (f"My videos\n\n caption \tVIDEO\n{CAPTION}\tClip\n", "utf-16"),
        (f"sep=;\nvideo;caption\n/old/disk/Clip.mp4; {CAPTION} \nabsent.mp4;open\n", "cp1252"),
    ],
)
def test_caption_tables_as_spreadsheets_save_them(folder, text, encoding):
    (folder / "Captions.CSV").write_bytes(text.encode(encoding))
    segments = {name: found.segments for name, found in read_video_folder(folder).items()}
    assert segments == {"007": (), "day 1/Clip": (Segment(CAPTION),)}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("caption", ["©", "½ × ¼ ± µ", "À É È", "€5 “hot” charset=cp1252"])  # noqa: RUF001
def test_text_that_is_like_no_language_is_read_as_saved(tmp_path, capsys, caption, encoding):
    (tmp_path / "a.csv").write_bytes(f"caption\n{caption}\n".encode(encoding))
    assert read_table(tmp_path / "a.csv", ["caption"]).caption.tolist() == [caption]
    assert ("is not UTF-8" in capsys.readouterr().err) == (encoding == "cp1252")


@pytest.mark.parametrize("encoding", ["utf-16-le", "shift-jis"])
def test_text_in_another_encoding_is_refused(tmp_path, encoding):
    (tmp_path / "a.csv").write_bytes("caption\n開ける。\n".encode(encoding))
    with pytest.raises(WorldloomError, match=r"a\.csv: not a text table in UTF-8"):
        read_table(tmp_path / "a.csv", ["caption"])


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
    assert store.sequence("007", "all_actions")[:, 0].tolist() == list(range(12))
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


def captions_of(folder, text):
    (folder / "captions.csv").write_text(text, "utf-8")
    return {
        name: found.segments for name, found in read_video_folder(folder).items() if found.segments
    }


@pytest.mark.parametrize("prefix", ["", "./", "in/", "/old/disk/", "C:\\data\\"])
def test_another_folders_caption_is_not_taken(folder, capsys, prefix):
    rows = f"video,caption\n{prefix}day 2/Clip.mp4,pour\n{prefix}day 1/Clip.mp4,open"
    assert captions_of(folder, rows) == {"day 1/Clip": (Segment("open"),)}
    assert "1 caption(s) are for absent videos" in capsys.readouterr().out


def test_one_video_that_rows_put_in_two_folders_is_ambiguous(folder):
    assert captions_of(folder, "video,caption\na/007.mp4,open") == {"007": (Segment("open"),)}
    with pytest.raises(WorldloomError, match=r"007 could be .*007\.mp4 or .*007\.mp4"):
        captions_of(folder, "video,caption\na/007.mp4,open\nb/007.mp4,pour")


@pytest.mark.parametrize(
    ("header", "times"),
    [
        ("start_time,end_time", "0.2,0.8"),
        ("Start (s),Stop (s)", "0.2,0.8"),
        ("t_begin,t_end", "0.2,0.8"),
        ("start_timestamp,stop_timestamp", "00:00:00.20,00:00:00.80"),
        ("start,end", "2E-01,8e-1"),
        ("start_ms,end_ms", "200,800"),
        ("start_frame,end_frame", "2,8"),
        ("from,duration", "0.2,0.6"),
        ("start_frame,start,end", "5,0.2,0.8"),
    ],
)
def test_time_columns_by_their_usual_names(folder, header, times):
    [segment] = captions_of(folder, f"video,caption,{header}\n007,open,{times}")["007"]
    assert (segment.start, segment.stop) == pytest.approx((0.2, 0.8))


@pytest.mark.parametrize("caption", ["✔", "é", "打开", "Ã©", "ö ü"])
def test_valid_utf8_is_utf8(folder, caption):
    assert captions_of(folder, f"video,caption\n007,{caption}") == {"007": (Segment(caption),)}


@pytest.mark.parametrize(
    "text",
    [
        ",id,action\n0,7,open\n1,8,Action!\n2,9,close",
        ",action\n0,open\n1,Action!\n2,close",
        "action\nopen\nAction!\nclose",
        "Action\n\nid;action\n7;open\n8;Action!\n9;close",
    ],
)
def test_a_row_or_title_with_the_headers_word_is_not_the_header(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    table = read_table(tmp_path / "a.csv", ["action"])
    assert column(table, "action").tolist() == ["open", "Action!", "close"]


def test_what_is_passed_over_is_counted_and_named(folder, tmp_path, capsys):
    for name in ("007.npy", "gone.actions.npy", "007.srt", "a.r3d", "labels.csv", "README.md"):
        (folder / name).write_text("?")
    np.save(folder / "day 1/clip.Actions.npy", np.arange(12))
    captions_of(folder, "video,caption,start,stop,when\n007,open,0,9,noon\n007,late,5,6,")
    ingest(read_video_folder(folder), tmp_path / "out")
    printed = capsys.readouterr().out
    for line in (
        "passed over 2 .npy file(s): 007.npy, gone.actions.npy",
        "passed over 1 .srt file(s): 007.srt",
        "passed over 1 .r3d file(s): a.r3d",
        "passed over 1 .csv file(s): labels.csv",
        "passed over 1 column(s): when",
        "1 video(s) have no <video>.actions.npy, though others do: 007",
        "'open' stops at 9 s, so it is cut to fit",
        "'late' starts at 5 s, so it is left out",
    ):
        assert line in printed
    assert "README" not in printed
    assert [e.caption for e in worldloom.open_episodes(tmp_path / "out")] == ["open", None]


@pytest.mark.parametrize("rows", [10, 11, 13])
def test_a_stride_hides_no_missing_action(folder, tmp_path, rows):
    np.save(folder / "007.actions.npy", np.arange(rows))
    with pytest.raises(WorldloomError, match=f"has {rows} actions, for 12 frames"):
        ingest(read_video_folder(folder), tmp_path / "out", max_fps=2)


def test_a_name_that_is_not_utf8_is_spelled_out(folder, tmp_path):
    try:
        (folder / "007.mp4").rename(folder / os.fsdecode(b"caf\xe9.mp4"))
    except OSError:
        pytest.skip("this file system has only UTF-8 names")
    assert "problems: none" in command("worldloom", "inspect", folder, cwd=tmp_path).stdout
    ingest(read_video_folder(folder), tmp_path / "out")
    assert worldloom.open_episodes(tmp_path / "out")[0].name == r"caf\xe9"
