import numpy as np
import pytest

from worldloom.data.sources.video_folder import read_video_folder
from worldloom.data.store.manifests import digest
from worldloom.data.worlds.tabletop.dataset import TabletopConfig, write_tabletop
from worldloom.data.worlds.tabletop.rendering import Nuisance, render
from worldloom.data.worlds.tabletop.skills import CAPTIONS, Script
from worldloom.evaluation.fdce.tracker import track

NONE = {"shake": 0, "lighting": 0, "distractor": 0, "texture": 1}


def rendered(steps, **strengths):
    colours = dict.fromkeys(["distractor", "block", "cube"], (200, 50, 50))
    return render(
        steps, "robot", colours, Nuisance(**NONE | strengths), 96, np.random.default_rng(0)
    )


def test_episodes_have_several_skills_and_all_occur():
    episodes = [Script(np.random.default_rng(seed)).run(49) for seed in range(40)]
    assert np.mean([len(skills) > 1 for skills in episodes]) > 0.9
    assert {skill.primitive for skills in episodes for skill in skills} == set(CAPTIONS)


@pytest.mark.parametrize("nuisance", ["shake", "lighting", "distractor"])
def test_each_nuisance_alone_changes_a_still_scene(nuisance):
    still = Script(np.random.default_rng(0)).steps * 6
    assert not np.diff(rendered(still).frames, axis=0).any()
    assert np.diff(rendered(still, **{nuisance: 1}).frames, axis=0).any()


def test_true_tracks_follow_the_pixels_and_stay_on_the_mask():
    script = Script(np.random.default_rng(1))
    script.run(20)
    truth = rendered(script.steps, shake=1)
    errors = np.linalg.norm(track(truth.frames, truth.tracks[0]).points - truth.tracks, axis=2)
    assert errors[truth.visible].mean() < 1 < np.abs(truth.tracks - truth.tracks[0]).mean()
    times, (x, y) = np.nonzero(truth.visible)[0], np.rint(truth.tracks[truth.visible]).astype(int).T
    assert truth.masks[times, y, x].all()


def test_the_files_are_a_users_folder_fixed_by_the_seed(tmp_path):
    config = TabletopConfig(
        videos={"human": 3, "robot": 3},
        size=32,
        fps=10,
        frames=40,
        missing_captions=0,
        nuisance=NONE,
    )
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        write_tabletop(tmp_path / name, config, seed)
    assert digest(tmp_path / "a") == digest(tmp_path / "b") != digest(tmp_path / "c")
    human, robot = (
        read_video_folder(tmp_path / "a" / body)["00000"] for body in ("human", "robot")
    )
    assert human.segments
    assert human.actions is None
    assert robot.actions.read().shape == (40, 4)


def test_a_following_camera_makes_its_share_of_the_hands_motion():
    script = Script(np.random.default_rng(1))
    script.take("block")
    steps = script.steps + script.steps[-1:] * 12
    fixed, following = (rendered(steps, follow=share).parts["points"] for share in (0, 0.25))
    hand = 96 * (steps[-1].hand - steps[0].hand)[:2]
    drift = (following - fixed)[-1] - (following - fixed)[0]
    np.testing.assert_allclose(drift, np.broadcast_to(-0.25 * hand, drift.shape), atol=0.01)


def test_each_body_has_its_own_nuisances():
    world = {"videos": {"human": 3, "robot": 3}, "size": 32, "fps": 10, "frames": 9}
    world |= {"missing_captions": 0, "nuisance": NONE}
    config = TabletopConfig(**world, bodies={"human": {"shake": 2}})
    assert [config.nuisance_of(body).shake for body in ("human", "robot")] == [2, 0]
    with pytest.raises(ValueError, match=r"bodies\.robot\.shaek"):
        TabletopConfig(**world, bodies={"robot": {"shaek": 2}})
