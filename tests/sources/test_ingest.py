import pytest
from helpers import command, frame_numbers, numbered_video

import worldloom
from worldloom.data.sources.ingest import ingest
from worldloom.data.sources.video_folder import read_video_folder


@pytest.fixture
def videos(tmp_path):
    folder = tmp_path / "my videos"
    numbered_video(folder / "clip10.MP4", 5, (16, 16))
    numbered_video(folder / "clip2.mp4", 12)
    numbered_video(folder / "день 1/clip2.mp4", 8)
    for stray in (".DS_Store", "._clip2.mp4", "notes.txt"):
        (folder / stray).write_text("not a video")
    return folder


def refusal(*arguments):
    done = command("worldloom", "ingest", *arguments, check=False)
    assert done.returncode == 1
    assert "Traceback" not in done.stdout
    return done.stdout


def test_a_folder_is_ingested_at_native_sizes(videos, tmp_path):
    command("worldloom", "ingest", videos, tmp_path / "out")
    episodes = worldloom.open_episodes(tmp_path / "out")
    assert {episode.name: episode.frames.shape for episode in episodes} == {
        "clip2": (12, 32, 48, 3),
        "clip10": (5, 16, 16, 3),
        "день 1/clip2": (8, 32, 48, 3),
    }
    assert frame_numbers(episodes[2].frames[2:5]) == [2, 3, 4]
    assert (episodes[0].actions, episodes[0].caption) == (None, None)


def test_one_video_at_a_size_replaces_an_earlier_store(videos, tmp_path):
    ingest(read_video_folder(videos), tmp_path / "out")
    command("worldloom", "ingest", videos / "clip2.mp4", tmp_path / "out", "--size", "10x20")
    assert [e.frames.shape for e in worldloom.open_episodes(tmp_path / "out")] == [(12, 10, 20, 3)]


def test_a_bad_video_stops_ingest_unless_skipped(videos, tmp_path):
    (videos / "cut.mp4").write_bytes((videos / "clip2.mp4").read_bytes()[:500])
    assert "cut.mp4: cannot be decoded" in refusal(videos, tmp_path / "out")
    assert list(tmp_path.iterdir()) == [videos]
    assert (
        "cut.mp4" in command("worldloom", "ingest", videos, tmp_path / "out", "--skip-bad").stdout
    )
    assert len(worldloom.open_episodes(tmp_path / "out")) == 3


def test_an_empty_folder_is_named(tmp_path):
    (tmp_path / "empty").mkdir()
    assert "empty: no videos" in refusal(tmp_path / "empty", tmp_path / "out")


def test_the_users_files_are_never_replaced(videos, tmp_path):
    ingest(read_video_folder(videos), tmp_path / "out")
    (tmp_path / "out/thesis.txt").write_text("mine")
    assert "will not be replaced" in refusal(videos, tmp_path / "out")
    assert (tmp_path / "out/thesis.txt").read_text() == "mine"
    assert "inside the source" in refusal(videos, videos / "store")


def test_a_short_video_is_named_or_skipped(videos, tmp_path):
    options = {"max_fps": 12.5, "min_frames": 4}
    with pytest.raises(worldloom.WorldloomError, match=r"clip10\.MP4: too short: 3 frames"):
        ingest(read_video_folder(videos), tmp_path / "out", **options)
    assert list(ingest(read_video_folder(videos), tmp_path / "out", skip_bad=True, **options)) == [
        "clip10"
    ]
    assert frame_numbers(worldloom.open_episodes(tmp_path / "out")[1].frames) == [0, 2, 4, 6]
