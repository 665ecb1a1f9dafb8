import csv
import json
import shutil

import cv2
import numpy as np
import pytest
from helpers import ROOT, command, decode, sliding_patch

from worldloom.data.store.video_files import write_video
from worldloom.evaluation.benchmark import foregrounds, tracking
from worldloom.evaluation.benchmark.output import as_json
from worldloom.evaluation.benchmark.request import Request
from worldloom.evaluation.measures import psnr, ssim
from worldloom.pipeline.errors import WorldloomError

BOX = "20,30,60,70"
LAG = np.mean(np.arange(1, 12))  # of a patch that is one pixel a frame slower


def near(value):
    return pytest.approx(value, abs=0.3)


def moving(speed, frames=12):
    return sliding_patch(np.outer(range(frames), [speed, 0]))


def mask_at(left):
    mask = np.zeros((128, 160), np.uint8)
    mask[30:70, left : left + 40] = 255
    return mask


def write_images(folder, images, pattern="{:05}.png"):
    folder.mkdir(parents=True, exist_ok=True)
    for index, image in enumerate(images):
        cv2.imwrite(folder / pattern.format(index), image[..., ::-1] if image.ndim == 3 else image)
    return folder


def scored(reference, *generated, **options):
    return json.loads(as_json(Request(reference, list(generated), **options).score()))


def by_name(result, key="fdce"):
    return {clip["name"]: clip[key] for clip in result["clips"]}


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fdce")
    speeds = {"ref": (3, 2, 30), "gen": (2, 0, 2), "frozen": (0, 0, 0)}
    for side, of_clips in speeds.items():
        for name, speed in zip(("a", "b", "gone"), of_clips, strict=True):
            write_video(folder / f"{side}/{name}.mp4", moving(speed), 10)
    shutil.copytree(folder / "frozen", folder / "collapsed")
    write_video(folder / "collapsed/a.mp4", np.full_like(moving(0), 128), 10)
    return folder


def test_folders_are_scored_by_name_and_a_clip_without_reference_tracks_is_counted(
    videos, tmp_path
):
    line = f"worldloom fdce ref gen --box {BOX} --json --draw {tmp_path} 2>/dev/null"
    result = json.loads(command("sh", "-c", line, cwd=videos).stdout)
    assert by_name(result) == {"a": near(LAG), "b": near(2 * LAG), "gone": None}
    assert (result["fdce"], result["unscored"]) == (near(1.5 * LAG), 1)
    assert result["floors"]["frozen"]["fdce"] == near(2.5 * LAG)
    assert 0 < result["floors"]["noise"]["fdce"] < 0.5
    assert len(next(decode(tmp_path / "a.mp4"))) == 12
    ours, true = (next(decode(videos / side / "a.mp4"))[1:] for side in ("gen", "ref"))
    assert by_name(result, "psnr")["a"] == pytest.approx(psnr(ours, true), abs=1e-3)
    assert by_name(result, "ssim")["a"] == pytest.approx(ssim(ours, true), abs=1e-5)


@pytest.mark.parametrize("box", [BOX, None])
def test_a_blank_video_is_scored_and_is_worse_than_a_frozen_one(videos, box):
    sides = [videos / name / "a.mp4" for name in ("ref", "frozen", "collapsed")]
    frozen, blank = scored(*sides, box=box)["models"].values()
    assert (frozen["fdce"], frozen["lost"]) == (near(3 * LAG), 0)
    assert (blank["fdce"], blank["lost"]) == (near(3 * LAG + 0.02 * 128), 1)


def test_several_models_are_compared_in_text_a_table_and_a_page(videos, tmp_path):
    name = "=1+<b>"
    shutil.copytree(videos / "gen", tmp_path / name)
    models = [name, videos / "collapsed"]
    flags = ["--box", BOX, "--csv", "out/rows.csv", "--report", "out/page.html"]
    done = command("worldloom", "fdce", videos / "ref", *models, *flags, cwd=tmp_path)
    (line,) = (x for x in done.stdout.splitlines() if x.startswith(name) and "collapsed" in x)
    assert float(line.split()[2]) == near(-LAG - 0.01 * 128)
    rows = list(csv.DictReader((tmp_path / "out/rows.csv").read_text().splitlines()))
    assert len(rows) == 4 * 3
    assert (rows[0]["model"], rows[0]["clip"], float(rows[0]["fdce"])) == (
        f"'{name}",
        "a",
        near(LAG),
    )
    assert {row["fdce"] for row in rows if row["clip"] == "gone"} == {""}
    page = (tmp_path / "out/page.html").read_text()
    assert "<b>" not in page
    assert (page.count("<video"), page.count("<img")) == (4, 3)
    assert page.index("Best: a,") < page.index("Worst: b,")


def test_twenty_videos_give_a_verdict_and_processes_the_same_figures(videos, tmp_path, monkeypatch):
    for side, speed in (("ref", 3), ("slow", 2), ("slower", 1)):
        for number in range(20):
            write_video(tmp_path / f"{side}/{number}.mp4", moving(speed + number / 10, 3), 10)
    sides = [tmp_path / side for side in ("ref", "slower", "slow")]
    result = scored(*sides, box=BOX)
    first = result["differences"][0]
    assert (first["difference"], first["verdict"], first["episodes"]) == (near(1.5), "worse", 20)
    monkeypatch.setattr(tracking, "PROCESSES_FROM", 0)
    monkeypatch.setattr(tracking, "HELD_BYTES", 0)
    assert scored(*sides, box=BOX) == result


def test_a_still_reference_counts_whatever_the_model_does(videos):
    still = videos / "gen/b.mp4"
    result = scored(still, videos / "ref/b.mp4", still, videos / "collapsed/a.mp4")
    assert [model["fdce"] for model in result["models"].values()] == [
        near(2 * LAG),
        near(0),
        near(0.02 * 128),
    ]
    assert "nothing moves" in result["warnings"][0]


def test_a_video_that_starts_elsewhere_gets_its_own_mask(videos, tmp_path):
    write_video(
        tmp_path / "lower.mp4",
        sliding_patch(np.outer(range(15, 27), [2, 0]) + np.array([0, 45])),
        10,
    )
    (clip,) = scored(videos / "ref/a.mp4", tmp_path / "lower.mp4")["clips"]
    assert (clip["fdce"], clip["own_mask"]) == (near(LAG), True)


def test_saved_masks_give_the_same_scores_and_the_cache_saves_the_references_work(
    videos, tmp_path, monkeypatch, capsys
):
    reference = shutil.copy(videos / "ref/a.mp4", tmp_path)
    pair = (tmp_path / "a.mp4", videos / "gen/a.mp4")
    Request(pair[0], [pair[1]], cache=tmp_path / "cache", save_masks=tmp_path / "masks").run(True)
    first = json.loads(capsys.readouterr().out)
    assert first["fdce"] == near(LAG)
    assert scored(*pair, mask=tmp_path / "masks")["fdce"] == first["fdce"]
    with monkeypatch.context() as patch:
        patch.setattr(foregrounds, "_segmented", None)
        patch.setattr(tracking, "KEPT", dict.fromkeys(tracking.KEPT))
        assert scored(*pair, cache=tmp_path / "cache") == first
    for kept in (tmp_path / "cache").iterdir():
        kept.write_bytes(kept.read_bytes()[:200])
    assert scored(*pair, cache=tmp_path / "cache") == first
    assert scored(*pair, box="100,80,150,120", cache=tmp_path / "cache")["fdce"] == near(0)
    shutil.copy(videos / "ref/b.mp4", reference)
    assert scored(*pair, cache=tmp_path / "cache")["fdce"] == near(0)


@pytest.mark.parametrize("colour", [(255,), (1,), (0, 0, 128), (0, 0, 0, 255)])
def test_masks_as_tools_save_them(videos, tmp_path, colour):
    mask = np.zeros((128, 160, len(colour)), np.uint8)
    mask[30:70, 20:60] = colour
    cv2.imwrite(tmp_path / "mask.png", mask)
    result = scored(videos / "ref/a.mp4", videos / "gen/a.mp4", mask=tmp_path / "mask.png")
    assert result["fdce"] == near(LAG)


@pytest.mark.parametrize("pattern", ["{:05}.png", "frame_{}.JPG", "{}0.webp"])
def test_a_folder_of_frames_is_a_video(videos, tmp_path, pattern):
    frames = write_images(tmp_path / "frames/a", moving(3), pattern)
    masks = write_images(tmp_path / "masks/a", [mask_at(20 + 3 * t) for t in range(12)])
    assert scored(frames, videos / "gen/a.mp4", mask=masks)["fdce"] == near(LAG)
    write_images(tmp_path / "gen/thumbnails", moving(0, 2))
    shutil.copy(videos / "gen/a.mp4", tmp_path / "gen")
    result = scored(frames.parent, tmp_path / "gen", mask=masks.parent)
    assert by_name(result) == {"a": near(LAG)}
    assert "thumbnails" in result["warnings"][0]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "00004.png").unlink(), "missing between 00003.png and 00005.png"),
        (lambda folder: cv2.imwrite(folder / "cover.png", mask_at(0)), "cover.png is not named as"),
        (lambda folder: (folder / "00004.png").write_bytes(b"?"), "00004.png: not an image"),
        (lambda folder: cv2.imwrite(folder / "00004.png", mask_at(0)[:64]), "00004.png is 160x64"),
    ],
)
def test_a_damaged_folder_of_frames_is_refused(videos, tmp_path, damage, message):
    damage(write_images(tmp_path, moving(3)))
    with pytest.raises(WorldloomError, match=message):
        scored(tmp_path, videos / "gen/a.mp4", box=BOX)


def test_sizes_are_mixed_only_with_a_warning_and_size_makes_them_one(tmp_path):
    for side, speed in (("ref", 3), ("gen", 2)):
        write_video(tmp_path / f"{side}/small.mp4", moving(speed), 10)
        write_video(tmp_path / f"{side}/large.mp4", moving(speed).repeat(2, 1).repeat(2, 2), 10)
    write_images(tmp_path / "masks", [mask_at(20)], "small.png")
    write_images(tmp_path / "masks", [mask_at(20).repeat(2, 0).repeat(2, 1)], "large.png")
    pair = (tmp_path / "ref", tmp_path / "gen")
    mixed = scored(*pair, mask=tmp_path / "masks")
    assert by_name(mixed) == {"small": near(LAG), "large": near(2 * LAG)}
    assert "1 of 320x256, 1 of 160x128" in mixed["warnings"][0]
    common = scored(*pair, mask=tmp_path / "masks", size="64X80")
    assert (by_name(common), common["warnings"]) == (
        dict.fromkeys(by_name(mixed), near(LAG / 2)),
        [],
    )
    unlike = scored(tmp_path / "ref/small.mp4", tmp_path / "gen/large.mp4", box=BOX, size="128x160")
    assert unlike["fdce"] == near(LAG)


def test_windows_are_clips_of_one_episode(tmp_path):
    steps = np.array([3] * 8 + [1] * 8 + [3] * 3)
    write_video(tmp_path / "true.mp4", moving(3, 19), 10)
    write_video(tmp_path / "gen.mp4", sliding_patch(np.outer(steps.cumsum() - 3, [1, 0])), 10)
    pair = (tmp_path / "true.mp4", tmp_path / "gen.mp4")
    masks = write_images(tmp_path / "masks", [mask_at(20 + 3 * t) for t in range(19)])
    result = scored(*pair, window=8, mask=masks, context=["1"])
    assert by_name(result) == {"gen.mp4@0": near(0), "gen.mp4@8": near(2 * 4)}
    assert result["low"] is None
    assert result["warnings"] == ["3 frame(s) after the videos' last whole windows are not scored."]
    boxed = scored(*pair, window=8, box=BOX, context=["1"])
    assert boxed["fdce"] == near(4)
    assert list(by_name(boxed, "mask").values()) == ["given", "automatic"]
    # Unless told otherwise, the first window is taken for copies.
    assert by_name(scored(*pair, window=8, mask=masks)) == {"gen.mp4@8": near(2 * 4)}


def test_a_users_tracker_is_used_and_one_that_breaks_the_protocol_is_refused(videos, tmp_path):
    shutil.copy(ROOT / "examples/my_tracker.py", tmp_path)
    (tmp_path / "others.py").write_text(
        "from my_tracker import MyTracker\n"
        "class Twice(MyTracker):\n"
        "    def track(self, frames, points): return 2 * super().track(frames, points)\n"
        "class Short:\n"
        "    def track(self, frames, points): return points\n"
    )
    words = [
        "worldloom",
        "fdce",
        videos / "ref/a.mp4",
        videos / "gen/a.mp4",
        "--box",
        "28,38,52,62",
    ]
    printed = command(*words, "--tracker", "others:Twice", cwd=tmp_path).stdout
    assert float(printed.partition("a.mp4: FDCE ")[2].split()[0]) == near(2 * LAG)
    refused = command(*words, "--tracker", "others:Short", cwd=tmp_path, check=False)
    assert "others:Short returns (16, 2) float32 for 12 frames" in refused.stdout


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (np.s_[:9], {}, "has 12 frames and .* has 9"),
        (np.s_[:, :64], {}, "only a part of .*--ref-crop 0,0,160,64"),
        (np.s_[:], {"box": "20,30,600,70"}, "160 wide and 128 high"),
        (np.s_[:], {"box": "20,30"}, "write X0,Y0,X1,Y1"),
        (np.s_[:], {"size": "99999x99999"}, "write the height and width"),
        (np.s_[:], {"window": 13}, "the longest video has 12 frames"),
        (np.s_[:], {"window": 1}, "at least 2"),
        (np.s_[:1], {"offset": ["0"]}, "leaves no frame to score"),
        (np.s_[:], {"context": ["12"]}, "leaves no frame to score"),
        (np.s_[:], {"context": ["0"]}, "whole number of frames, from 1"),
        (np.s_[:], {"offset": ["one"]}, "whole number of frames"),
        (np.s_[:], {"offset": ["1", "2"]}, "2 times for 1 model"),
        (np.s_[:], {"pair": ["rate"]}, "write index or time"),
        (np.s_[:], {"crop": ["middle"]}, "or one of whole, left"),
        (np.s_[:], {"crop": ["0,0,2,2"]}, "under 16 pixels"),
    ],
)
def test_what_cannot_be_scored_is_refused(videos, tmp_path, change, options, message):
    write_video(tmp_path / "other.mp4", next(decode(videos / "gen/a.mp4"))[change], 10)
    with pytest.raises(WorldloomError, match=message):
        scored(videos / "ref/a.mp4", tmp_path / "other.mp4", **{"box": BOX} | options)


@pytest.mark.parametrize("flag", ["csv", "report", "draw", "save_masks"])
def test_no_output_is_written_over_an_input(videos, flag):
    with pytest.raises(WorldloomError, match="write over"):
        scored(videos / "ref/a.mp4", videos / "gen/a.mp4", **{flag: videos / "gen/a.mp4"})


@pytest.mark.parametrize(
    ("flag", "name"),
    [("csv", "a.csv"), ("report", "a.html"), ("draw", "a.mp4"), ("save_masks", "a.png")],
)
def test_only_the_commands_own_outputs_are_replaced(videos, tmp_path, flag, name):
    place = tmp_path if flag == "save_masks" else tmp_path / name
    request = Request(videos / "ref/a.mp4", [videos / "gen/a.mp4"], box=BOX, **{flag: place})
    request.run(True)
    request.run(True)
    if flag == "save_masks":  # corrected by hand, in a program that keeps comments
        ours = (tmp_path / name).read_bytes()
        theirs = cv2.imencode(".png", mask_at(30))[1].tobytes()[:-12] + ours[-50:]
    else:
        theirs = (videos / "ref/b.mp4").read_bytes() if flag == "draw" else b"model,score\n"
    (tmp_path / name).write_bytes(theirs)
    with pytest.raises(WorldloomError, match=f"would write over .*{name}"):
        request.run(True)
    assert (tmp_path / name).read_bytes() == theirs


def test_intervals_of_two_videos_stay_within_what_a_score_can_be(videos, tmp_path):
    for side, sources in (("ref", ("ref/a", "ref/b")), ("gen", ("ref/a", "collapsed/a"))):
        (tmp_path / side).mkdir()
        for number, source in enumerate(sources):
            shutil.copy(videos / f"{source}.mp4", tmp_path / f"{side}/{number}.mp4")
    board = Request(tmp_path / "ref", [tmp_path / "gen"], box=BOX).score()
    ends = {key: board.mean(board.models[0], key) for key in ("fdce", "lost", "psnr", "ssim")}
    assert [ends[key].low for key in ends] == [0, 0, 0, -1]
    assert [ends[key].high for key in ("lost", "psnr", "ssim")] == [1, 60, 1]
    (difference,) = board.differences()
    assert difference.low == -board.mean("frozen frame", "fdce").high


def test_a_pair_with_no_usable_track_fails_and_is_not_zero(videos, tmp_path):
    words = ["ref/gone.mp4", "gen/gone.mp4", "--box", BOX, "--report", tmp_path / "page.html"]
    done = command("worldloom", "fdce", *words, cwd=videos, check=False)
    assert done.returncode
    assert "no point in ref/gone.mp4 stays visible" in done.stdout
    assert "Traceback" not in done.stdout
