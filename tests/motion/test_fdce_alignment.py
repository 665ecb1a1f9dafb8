"""`worldloom fdce` on videos that differ from the reference in start, context, rate or shape."""

import json

import cv2
import numpy as np
import pytest
from helpers import command, sliding_patch
from PIL import Image

from worldloom.data.store.video_files import write_video
from worldloom.evaluation.benchmark.alignment import Stated
from worldloom.evaluation.benchmark.episodes import find_episodes
from worldloom.evaluation.benchmark.names import partners, true_and_generated
from worldloom.evaluation.benchmark.output import as_json, as_text
from worldloom.evaluation.benchmark.request import Request
from worldloom.pipeline.errors import WorldloomError

BOX = "20,30,60,70"
TIMES = np.arange(12)
SPEED = 4


def near(value):
    return pytest.approx(value, abs=0.3)


def at(times):
    """The patch where it is at these times of the reference, in frames."""
    return sliding_patch(np.outer(times, [SPEED, 0]), size=(96, 128))


def frozen_after(given):
    return at(np.minimum(TIMES, given - 1))


def decoded(frames):
    """As an autoencoder returns them: blurred, noisy and off in colour."""
    noise = np.random.default_rng(0).normal(0, 4, frames.shape)
    blurred = np.stack([cv2.GaussianBlur(frame, (0, 0), 1.2) for frame in frames])
    return np.clip(blurred * [0.95, 0.9, 0.85] + 12 + noise, 0, 255).astype(np.uint8)


def resized(frames, height, width):
    return np.stack([cv2.resize(frame, (width, height)) for frame in frames])


def padded(frames, rows, columns, level=0):
    return np.pad(frames, ((0, 0), rows, columns, (0, 0)), constant_values=level)


@pytest.fixture
def video(tmp_path):
    def write(name, frames, fps=10, crf=18):
        write_video(tmp_path / f"{name}.mp4", frames, fps, crf)
        return tmp_path / f"{name}.mp4"

    return write


@pytest.fixture
def ref(video):
    return video("ref", at(TIMES))


def scored(reference, *generated, **options):
    return json.loads(as_json(Request(reference, list(generated), box=BOX, **options).score()))


def aligned(reference, generated, **stated):
    episodes, _ = find_episodes([reference, generated], None, None, None, [Stated(**stated)])
    return [(e.alignments[0].offset, e.alignments[0].context) for e in episodes]


@pytest.mark.parametrize(
    ("times", "offset", "context"),
    [
        (range(1, 13), 1, 1),
        (range(1, 12), 1, 1),
        (range(4, 12), 4, 4),
        (range(-2, 12), -2, 1),
        (range(16), 0, 1),
    ],
)
def test_true_frames_score_nothing_wherever_they_start(ref, video, times, offset, context):
    result = scored(ref, video("gen", at(times)))
    (clip,) = result["clips"]
    assert (clip["fdce"], clip["offset"], clip["context"]) == (near(0), offset, context)
    assert result["floors"]["frozen"]["fdce"] == near(SPEED * (12 - context + 1) / 2)
    assert f"offset {offset}" in result["alignment"][0]


def test_the_first_prediction_of_a_video_without_the_given_frame_is_scored(ref, video):
    stopped = video("gen", at([1] * 11))
    assert scored(ref, stopped)["fdce"] == near(SPEED * np.mean(range(11)))
    ahead = video("ahead", at(TIMES + 3))
    assert scored(ref, ahead, offset=["1"])["fdce"] == near(2 * SPEED)


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (TIMES + 3, "give --offset 3"),
        (range(5), "--offset 7 if it lacks only .* --offset 0 if it stops early"),
        ([0] * 11, "--offset 1 if"),
        ([3] * 8, "length suggests --offset 4"),
        ([0, *TIMES], "give --offset -1"),
    ],
)
def test_a_start_that_is_not_certain_is_refused(ref, video, times, message):
    with pytest.raises(WorldloomError, match=message):
        aligned(ref, video("gen", at(times)))


def test_a_video_that_stops_early_shortens_the_test_for_all_if_asked(ref, video):
    result = scored(ref, video("gen", at(TIMES[:5] / 2)), offset=["0"])
    assert (result["fdce"], result["floors"]["frozen"]["fdce"]) == (near(5), near(10))
    assert "only up to frame 4" in result["warnings"][0]


@pytest.mark.parametrize(
    "frames", [at(TIMES)[:, ::-1], sliding_patch(np.outer(TIMES, [4, 0]) + 45, size=(96, 128))]
)
def test_a_video_that_begins_with_another_picture_is_refused(ref, video, frames):
    with pytest.raises(WorldloomError, match=r"does not begin as .*--offset 0"):
        scored(ref, video("gen", frames))


@pytest.mark.parametrize(
    "times", [TIMES, 0 * TIMES, 0.9 * TIMES, 1.5 * TIMES, TIMES + 0.01 * TIMES**2, -TIMES / 2]
)
@pytest.mark.parametrize("altered", [np.s_[:], np.s_[:1], np.s_[1:], np.s_[:0]])
def test_an_imperfect_video_is_taken_as_it_is(ref, video, times, altered):
    frames = at(times)
    frames[altered] = decoded(frames)[altered]
    assert aligned(ref, video("gen", resized(frames, 72, 96), crf=26)) == [(0, 1)]


@pytest.mark.parametrize(("given", "look", "crf"), [(2, np.copy, 18), (7, decoded, 30)])
def test_copies_and_then_a_frozen_frame_tie_the_floor(ref, video, given, look, crf):
    result = scored(ref, video("gen", look(frozen_after(given)), crf=crf))
    floor = SPEED * (12 - given + 1) / 2
    assert result["floors"]["frozen"]["fdce"] == near(floor)
    assert result["fdce"] == pytest.approx(floor, abs=0.6)
    assert result["clips"][0]["context"] == given


def test_models_with_different_contexts_are_scored_on_the_same_frames(ref, video):
    models = video("long", frozen_after(8)), video("short", frozen_after(3)), ref
    result = scored(ref, *models)
    # Frames 8 to 11, against patches that stay at frames 7 and 2.
    assert [m["fdce"] for m in result["models"].values()] == [near(10), near(30), near(0)]
    psnrs = [result["floors"]["frozen"]["psnr"], result["models"][str(models[0])]["psnr"]]
    assert psnrs[0] == near(psnrs[1])


def test_a_still_start_is_not_context(video):
    times = np.maximum(TIMES - 5, 0)
    ref = video("ref", at(times))
    result = scored(ref, video("perfect", at(times), crf=26), video("frozen", at(0 * times)))
    floor = SPEED * times[1:].mean()
    assert [model["fdce"] for model in result["models"].values()] == [near(0), near(floor)]
    assert result["floors"]["frozen"]["fdce"] == near(floor)
    assert aligned(ref, video("short", at(times[1:]))) == [(1, 1)]
    with pytest.raises(WorldloomError, match="give --offset 1"):
        aligned(ref, video("early", at([*times[1:], 7])))


def test_a_models_videos_settle_one_another(video, tmp_path):
    late = np.maximum(np.arange(13) - 6, 0)
    for name, times in (("a", np.arange(13)), ("b", late)):
        video(f"ref/{name}", at(times[:12]))
        video(f"lacking/{name}", at(0.8 * times[1:] + 0.2 * times[1]))
        video(f"given/{name}", at(times[np.minimum(TIMES, 3)]))
    assert aligned(tmp_path / "ref", tmp_path / "lacking") == [(1, 1), (1, 1)]
    assert aligned(tmp_path / "ref", tmp_path / "given") == [(0, 4), (0, 4)]
    video("ref/b", at(TIMES))
    video("given/b", frozen_after(8))
    with pytest.raises(WorldloomError, match="Give --context N"):
        aligned(tmp_path / "ref", tmp_path / "given")
    video("lacking/b", at(TIMES))
    with pytest.raises(WorldloomError, match="Give --offset 1 or --offset 0"):
        aligned(tmp_path / "ref", tmp_path / "lacking")


@pytest.mark.parametrize(("fps", "first"), [(20, 0), (16, 0), (7, 0), (5, 1)])
def test_videos_that_last_as_long_are_paired_by_time(ref, video, fps, first):
    times = np.arange(first, 1.2 * fps) * 10 / fps
    (clip,) = scored(ref, video("gen", at(times), fps))["clips"]
    assert (clip["fdce"], clip["pair"], clip["offset"]) == (near(0), "time", first)


def test_a_faster_video_may_start_between_two_true_frames(ref, video):
    late = video("gen", at(np.arange(1, 24) / 2), 20)
    with pytest.raises(WorldloomError, match="give --offset 1"):
        aligned(ref, late)
    assert scored(ref, late, offset=["1"])["psnr"] > 35


def test_as_many_frames_at_another_rate_need_an_option(ref, video):
    true, fast = video("true", at(TIMES / 2), 20), video("fast", at(TIMES), 20)
    with pytest.raises(WorldloomError, match=r"--pair time .* --pair index"):
        aligned(ref, fast)
    by_time = scored(ref, true, fast, pair=["time"])["models"]
    assert [model["fdce"] for model in by_time.values()] == [near(0), near(SPEED * 3)]
    assert scored(ref, fast, pair=["index"])["fdce"] == near(0)
    assert aligned(ref, video("ntsc", at(TIMES), 10 / 1.001)) == [(0, 1)]


def test_a_gif_keeps_its_idle_frames_and_may_round_the_rate(video, tmp_path):
    frames = at([0, 1, 2, 3, 3, 3, 3, 4, 5, 6, 6, 6])
    first, *rest = map(Image.fromarray, frames)  # Pillow merges equal frames
    first.save(tmp_path / "gen.gif", save_all=True, append_images=rest, duration=40)
    (clip,) = scored(video("ref", frames, 22), tmp_path / "gen.gif")["clips"]
    assert (clip["fdce"], clip["frames"], clip["pair"]) == (near(0), 12, "index")


@pytest.mark.parametrize("part", ["left", "right", "top", "bottom"])
@pytest.mark.parametrize("other", [frozen_after(1), 0 * at(TIMES)], ids=["frozen", "blank"])
def test_a_panel_is_never_chosen_for_the_user(ref, video, part, other):
    panels = [other, at(TIMES)][:: 1 if part in ("left", "top") else -1]
    both = np.concatenate(panels, 2 if part in ("left", "right") else 1)
    for frames in (both, resized(both, 96, 128)):
        with pytest.raises(WorldloomError, match=f"2 panels.*--crop {part}, as the other"):
            aligned(ref, video("gen", frames))


def test_crops_are_given_for_each_model_and_for_the_reference(ref, video):
    half = at(TIMES / 2)
    grid = video("grid", np.concatenate([padded(v, (2, 2), (2, 2)) for v in (at(TIMES), half)], 2))
    square = video("square", half[:, :, 16:112])
    with pytest.raises(WorldloomError, match="--ref-crop 16,0,112,96"):
        aligned(ref, square)
    assert scored(ref, square, ref_crop="16,0,112,96")["fdce"] == near(12)
    result = scored(ref, grid, ref, crop=["Right", "auto"])
    assert [model["fdce"] for model in result["models"].values()] == [near(12), near(0)]
    assert "cropped to 134,2,262,98" in result["alignment"][0]


@pytest.mark.parametrize(
    ("frames", "crop"),
    [
        (padded(at(TIMES), (16, 16), (0, 0)), "0,16,128,112"),
        (padded(at(TIMES), (0, 0), (30, 30), 255), "30,0,158,96"),
        (padded(at(TIMES), (0, 32), (0, 0), 128), "0,0,128,96"),
        (padded(resized(at(TIMES), 72, 128), (12, 12), (0, 0)), "0,12,128,84"),
        (resized(at(TIMES), 128, 128), "0,0,128,128"),
    ],
)
def test_bars_are_cut_off_and_the_rest_takes_the_references_size(ref, video, frames, crop):
    (clip,) = scored(ref, video("gen", frames))["clips"]
    assert (clip["fdce"], clip["crop"], clip["width"]) == (near(0), crop, 128)


@pytest.mark.parametrize(
    ("true", "generated"),
    [
        ("{}_gt", "{}_pred"),
        ("GT_{}", "Pred-00{}"),
        ("ground_truth/Clip{}", "clip{}.generated"),
        ("{}/real", "{}/fake"),
        ("video_{}", "{}_ours"),
        ("ep{}_gt", "ep{}_cosmos_seed42"),
    ],
)
def test_names_are_paired_whatever_marks_their_kind(true, generated):
    expected = {true.format(n): generated.format(n) for n in (1, 2, 10)}
    assert partners(expected, sorted(expected.values())) == expected


def test_names_that_differ_in_what_they_show_are_not_paired():
    assert partners(["scene1_0", "scene1_1"], ["scene2_0", "scene2_1"]) == {}
    assert partners(["0_gt"], ["0_pred", "0_gen"]) == {}
    assert partners(["a", "A"], ["A", "a"]) == {"a": "a", "A": "A"}
    assert true_and_generated(["real_0", "real_1", "sim_2"]) is None
    assert true_and_generated(["real_arm_0_gt", "real_arm_0_pred", "real_arm_0_merged"]) == (
        ["real_arm_0_gt"],
        ["real_arm_0_pred"],
    )


def test_one_folder_may_hold_both_kinds(video, tmp_path):
    (tmp_path / "masks").mkdir()
    for number, times in enumerate((TIMES / 2, TIMES + 0.0)):
        video(f"out/{number}_gt", at(TIMES))
        video(f"out/{number}_pred", at(times))
        video(f"out/{number}_merged", np.concatenate([at(TIMES), at(times)], 2))
        mask = np.pad(np.full((40, 40), 255, np.uint8), ((30, 26), (20, 68)))
        cv2.imwrite(tmp_path / f"masks/{number}_mask.png", mask)
    printed = command("worldloom", "fdce", "out", "--mask", "masks", cwd=tmp_path).stdout
    assert float(printed.partition("0_gt: FDCE ")[2].split()[0]) == near(12)
    assert "Alignment of out: paired by index; offset 0; 1 context frame(s)." in printed
    twice = Request(tmp_path / "out", [tmp_path / "out"], box=BOX).score()
    assert list(twice.rows(twice.models[0]).fdce) == [near(12), near(0)]
    assert "2 clip(s) of 2 video(s)" in as_text(twice)
