import json

import cv2
import numpy as np
import pytest
from helpers import command, decode, sliding_patch
from hypothesis import given
from hypothesis import strategies as st

import worldloom
from worldloom.motion.score_videos import score
from worldloom.pipeline.errors import WorldloomError
from worldloom.store.video_files import write_video


def along_x(*paths):
    return np.stack([np.transpose(paths), np.zeros_like(np.transpose(paths))], 2).astype(float)


@given(st.integers(0, 999))
def test_it_ignores_offsets_and_order_and_is_symmetric(seed):
    rng = np.random.default_rng(seed)
    first, second = rng.normal(size=(6, 4, 2)), rng.normal(size=(6, 3, 2))
    assert worldloom.fdce(first, first) == 0
    assert worldloom.fdce(first[:, ::-1] + rng.normal(size=(4, 2)), first) == pytest.approx(
        0, abs=1e-9
    )
    assert worldloom.fdce(first, second) == pytest.approx(worldloom.fdce(second, first))
    assert worldloom.fdce(first, second) > 0


def test_a_hand_worked_case():
    # The costs are (1 + 2) / 2 and (3 + 6) / 2.
    assert worldloom.fdce(along_x([0, 0, 0]), along_x([5, 6, 7], [0, 3, 6])) == 1.5 / 2 + 3 / 2


def test_crossing_tracks_do_not_cancel():
    crossing, parallel = along_x([0, 5, -5], [0, -5, 5]), along_x([0, 5, 5], [0, -5, -5])
    assert worldloom.fdce(crossing, parallel) == 5


def test_hidden_frames_are_left_out_and_mostly_hidden_tracks_dropped():
    nan = np.nan
    generated = along_x([0, 2, nan, 2, 2], [0, 50, nan, nan, 50], [nan, 9, 9, 9, 9])
    assert worldloom.fdce(generated, along_x([0] * 5)) == 2


@pytest.mark.parametrize(
    ("tracks", "message"),
    [
        (np.zeros((4, 2, 2)), "4 frames"),
        (np.zeros((3, 2)), r"not \(T, N, 2\)"),
        (np.zeros((3, 0, 2)), "no generated track"),
        (np.full((3, 2, 2), np.nan), "no generated track"),
    ],
)
def test_tracks_that_cannot_be_scored_are_refused(tracks, message):
    with pytest.raises(WorldloomError, match=message):
        worldloom.fdce(tracks, np.zeros((3, 2, 2)))


BOX = "20,30,60,70"
LAG = np.mean(np.arange(1, 12))  # of a patch that is one pixel a frame slower


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fdce")
    speeds = {"ref/a": 3, "gen/a": 2, "ref/b": 2, "gen/b": 0, "ref/gone": 30, "gen/gone": 2}
    for name, speed in speeds.items():
        write_video(folder / f"{name}.mp4", sliding_patch(np.outer(range(12), [speed, 0])), 10)
    return folder


def test_folders_are_scored_by_name_and_a_lost_clip_is_counted(videos, tmp_path):
    done = command(
        "sh",
        "-c",
        f"worldloom fdce ref gen --box {BOX} --json --draw {tmp_path} 2>/dev/null",
        cwd=videos,
    )
    result = json.loads(done.stdout)
    clips = {clip["name"]: clip["fdce"] for clip in result["clips"]}
    assert clips == {
        "a": pytest.approx(LAG, abs=0.5),
        "b": pytest.approx(2 * LAG, abs=0.5),
        "gone": None,
    }
    assert (result["fdce"], result["unscored"]) == (pytest.approx(1.5 * LAG, abs=0.5), 1)
    assert len(next(decode(tmp_path / "a.mp4"))) == 12


def test_sam_finds_the_foreground_even_if_one_video_is_frozen(videos):
    for pair in (("ref/b.mp4", "gen/b.mp4"), ("gen/b.mp4", "ref/b.mp4")):
        scores = score(videos / pair[0], videos / pair[1], None, None, None, None)
        assert scores.summary()["fdce"] == pytest.approx(2 * LAG, abs=0.5)


@pytest.mark.parametrize("colour", [(255,), (1,), (0, 0, 128), (0, 0, 0, 255)])
def test_masks_as_tools_save_them(videos, tmp_path, colour):
    mask = np.zeros((128, 160, len(colour)), np.uint8)
    mask[30:70, 20:60] = colour
    cv2.imwrite(tmp_path / "mask.png", mask)
    scores = score(
        videos / "ref/a.mp4", videos / "gen/a.mp4", tmp_path / "mask.png", None, None, None
    )
    assert scores.summary()["fdce"] == pytest.approx(LAG, abs=0.5)


@pytest.mark.parametrize(
    ("change", "box", "message"),
    [
        (np.s_[:9], BOX, "has 12 frames and .* has 9"),
        (np.s_[:, :64], BOX, "is 160x128 and .* is 160x64"),
        (np.s_[:], "20,30,600,70", "160 wide and 128 high"),
        (np.s_[:], "20,30", "write X0,Y0,X1,Y1"),
    ],
)
def test_videos_that_do_not_match_are_refused(videos, tmp_path, change, box, message):
    write_video(tmp_path / "other.mp4", next(decode(videos / "gen/a.mp4"))[change], 10)
    with pytest.raises(WorldloomError, match=message):
        score(videos / "ref/a.mp4", tmp_path / "other.mp4", None, box, None, None)


def test_a_pair_with_no_usable_track_fails_and_is_not_zero(videos):
    done = command(
        "worldloom", "fdce", "ref/gone.mp4", "gen/gone.mp4", "--box", BOX, cwd=videos, check=False
    )
    assert done.returncode
    assert "no point in ref/gone.mp4 stays visible" in done.stdout
