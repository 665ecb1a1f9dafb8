import cv2
import numpy as np
import pytest
from helpers import command, frame_numbers
from lerobot_sets import EPISODES, TASKS, rows_of, save, v2, v2_images, v3

import worldloom
from worldloom.pipeline.errors import WorldloomError
from worldloom.sources.ingest import ingest
from worldloom.sources.layouts import read_source
from worldloom.sources.recordings import ReadOptions
from worldloom.store.folders import digest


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
        save(rows_of(0) if fault == "rows" else rows_of(1).assign(action=np.nan), path)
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
