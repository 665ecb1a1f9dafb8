import json

import cv2
import numpy as np
import pandas as pd
import pytest
from helpers import command, frame_numbers
from lerobot_sets import EPISODES, TASKS, rows_of, save, v2, v2_images, v3

import worldloom
from worldloom.data.sources.ingest import ingest
from worldloom.data.sources.layouts import read_source
from worldloom.data.sources.recordings import ReadOptions
from worldloom.data.store.manifests import digest
from worldloom.pipeline.errors import WorldloomError


def ingested(source, out, **options):
    ingest(read_source(source, ReadOptions(**options)), out)
    return worldloom.open_episodes(out)


@pytest.mark.parametrize("write", [v2, v2_images, v3])
def test_frame_t_meets_action_t_for_each_camera(tmp_path, write):
    write(tmp_path / "in/owner/set")
    before = digest(tmp_path / "in")
    episodes = ingested(tmp_path / "in", tmp_path / "out")
    assert [frame_numbers(e.frames) for e in episodes] == [list(times) for times in EPISODES]
    assert [e.actions[:, 0].tolist() for e in episodes] == [list(times) for times in EPISODES]
    assert [e.caption for e in episodes] == ["; ".join(TASKS), TASKS[1], TASKS[1]]
    wrist = ingested(tmp_path / "in", tmp_path / "out", camera="Wrist", action_key="other")[1]
    assert frame_numbers(wrist.frames)[::-1] == wrist.actions.ravel().tolist() == list(EPISODES[1])
    assert digest(tmp_path / "in") == before
    with pytest.raises(WorldloomError, match=r"no one camera is named side\. It has images\.top"):
        read_source(tmp_path / "in", ReadOptions(camera="side"))


def test_a_partial_download_gives_what_is_there_and_says_what_is_not(tmp_path, capsys):
    v3(tmp_path / "in")
    (tmp_path / "in/video/images.top/chunk-001/file-000.mp4").unlink()
    (tmp_path / "in/data/chunk-000/file-000.parquet").unlink()
    assert [e.name for e in ingested(tmp_path / "in", tmp_path / "out")] == ["episode_000001"]
    assert (
        "missing 2 episode(s) that it lists: episode_000000, episode_000002"
        in capsys.readouterr().out
    )


@pytest.mark.parametrize("fault", ["pointer", "rows", "nan"])
def test_one_bad_episode_is_named_or_skipped(tmp_path, fault):
    v2(tmp_path / "in")
    path = tmp_path / "in/data/chunk-000/episode_000001.parquet"
    if fault == "pointer":
        path.write_text("version https://git-lfs.github.com/spec/v1\n")
    else:
        save(
            rows_of(0).assign(episode_index=1)
            if fault == "rows"
            else rows_of(1).assign(action=np.nan),
            path,
        )
    cause = {
        "pointer": "is a Git LFS pointer",
        "rows": "has 7 actions, for 5 frames",
        "nan": "NaN",
    }[fault]
    with pytest.raises(WorldloomError, match=f"episode_000001.parquet: .*{cause}"):
        ingest(read_source(tmp_path / "in"), tmp_path / "out")
    ingest(read_source(tmp_path / "in"), tmp_path / "out", skip_bad=True)
    assert len(worldloom.open_episodes(tmp_path / "out")) == 2


def test_inspect_summarises_and_keeps_its_sheet_out_of_the_source(tmp_path):
    v3(tmp_path / "in")
    printed = command("worldloom", "inspect", "in", cwd=tmp_path).stdout
    for line in (
        "episodes: 3",
        "frames: 21, 5 to 9",
        "images.top (read), images.wrist",
        "1: -20 to 0",
        "100% of captions",
    ):
        assert line in printed
    assert cv2.imread(tmp_path / "contact-sheet.png").shape == (3 * 138, 6 * 160, 3)
    command("worldloom", "inspect", ".", cwd=tmp_path / "in")
    assert not list((tmp_path / "in").rglob("*.png"))


def test_the_real_sample(samples, tmp_path):
    ingest(read_source(samples / "lerobot-v2.0"), tmp_path / "out", size=(16, 16))
    episodes = worldloom.open_episodes(tmp_path / "out")
    assert [(len(e.frames), *e.actions.shape) for e in episodes] == [
        (n, n, 44) for n in (416, 470, 470, 412, 328)
    ]
    assert episodes[3].caption == "pick the salt from the counter and place it in the plate"


def add_columns(root, **columns):
    """Each is a function from an episode's number of rows to their values."""
    for path in root.glob("data/*/*.parquet"):
        rows = pd.read_parquet(path)
        save(rows.assign(**{name: make(len(rows)) for name, make in columns.items()}), path)


def write_lines(path, rows):
    path.write_text("\n".join(map(json.dumps, rows)))


def segments_of(root, **options):
    found = read_source(root, ReadOptions(**options))["episode_000001"].segments
    return [(s.caption, round(10 * s.start), s.stop and round(10 * s.stop)) for s in found]


@pytest.fixture
def root(tmp_path):
    v2_images(tmp_path / "in")
    return tmp_path / "in"


def test_several_action_columns_are_joined_and_flattened(root, tmp_path, capsys):
    add_columns(root, **{"action.arms": lambda n: [[[1, 2], [3, 4]]] * n, "action.grip": range})
    assert ingested(root, tmp_path / "out")[0].actions[2].tolist() == [2, -2]
    assert "2 action key(s) that --action-key can name: action.arms" in capsys.readouterr().out
    joined = ingested(root, tmp_path / "out", action_key="grip, action.arms")
    assert joined[0].actions[5].tolist() == [5, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("key", "about"), [("images.front", {"video.is_depth_map": True}), ("images.top_depth", {})]
)
def test_depth_is_passed_over(root, key, about):
    add_columns(root, **{key: lambda n: [b""] * n})
    info = json.loads((root / "meta/info.json").read_text())
    info["features"] = {key: {"dtype": "image", "info": about}} | info["features"]
    (root / "meta/info.json").write_text(json.dumps(info))
    assert read_source(root)["episode_000000"].cameras == ("images.top", "images.wrist")


@pytest.mark.parametrize(
    ("task", "segments"), [(["open", "pull"], [("open; pull", 0, 5)]), (None, []), ([], [])]
)
def test_a_task_may_be_a_list_or_null(root, task, segments):
    write_lines(root / "meta/tasks.jsonl", [{"task_index": 1, "task": task}])
    assert segments_of(root) == segments


def test_the_sentence_of_a_code_is_in_the_field_that_is_named(root, capsys):
    write_lines(root / "meta/tasks.jsonl", [{"task_index": 1, "task": "T01", "about": "lift it"}])
    write_lines(root / "meta/episodes.jsonl", [{"episode_index": 1, "summary": "wipe it"}])
    add_columns(root, spoken=lambda n: ["push"] * 2 + ["pull"] * (n - 2))
    assert segments_of(root) == [("T01", 0, 5)]
    assert "--caption-key can name: about, spoken, summary" in capsys.readouterr().out
    assert segments_of(root, caption_key="about") == [("lift it", 0, 5)]
    assert segments_of(root, caption_key="summary") == [("wipe it", 0, None)]
    assert segments_of(root, caption_key="spoken") == [("push", 0, 2), ("pull", 2, 5)]


@pytest.mark.parametrize("form", ["index", "language"])
def test_subtasks_are_timed_captions(root, form):
    if form == "index":
        save(
            pd.DataFrame({"subtask_index": [1, 0]}, ["grasp", "reach"]),
            root / "meta/subtasks.parquet",
        )
        add_columns(root, subtask_index=lambda n: [-1, 0, 0] + [1] * (n - 3))
    else:
        entries = [
            {"style": "subtask", "content": "grasp", "timestamp": 0.39},  # rows are 0.13 s apart
            {"style": "plan", "content": "1. reach", "timestamp": 0.0},
            {"style": "subtask", "content": "reach", "timestamp": 0.13},
        ]
        add_columns(root, language_persistent=lambda n: [entries] * n)
    assert segments_of(root) == [(TASKS[1], 0, 1), ("reach", 1, 3), ("grasp", 3, 5)]


def test_a_repeated_or_unlisted_episode_is_named(root, tmp_path, capsys):
    save(rows_of(1).assign(action=9), root / "data/chunk-001/episode_000001.parquet")
    write_lines(root / "meta/episodes.jsonl", [{"episode_index": 0}, {"episode_index": 1}])
    assert ingested(root, tmp_path / "out")[1].actions[:, 0].tolist() == list(EPISODES[1])
    printed = capsys.readouterr().out
    assert "1 in data/chunk-001/episode_000001.parquet" in printed
    assert "read 1 episode(s) that it does not list: episode_000002" in printed
    (root / "data/chunk-000").rename(root / "data/chunk-007")
    with pytest.raises(WorldloomError, match=r"chunk-001/.* and .*chunk-007/.*both hold episode 1"):
        ingested(root, tmp_path / "out")
