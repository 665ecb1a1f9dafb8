import gymnasium
import numpy as np
import pandas as pd
import pytest
import torch

from worldloom.data.store.controls import pusher_velocities, reached, turn_between
from worldloom.data.store.sequences import SequenceStore, write_sequences
from worldloom.data.worlds.pusht.clutter import Clutter
from worldloom.data.worlds.pusht.dataset import play
from worldloom.data.worlds.pusht.simulator import Simulator
from worldloom.encoders.colours import ColourSlots
from worldloom.encoders.config import ColourSlotsConfig
from worldloom.encoders.poses import mask_poses
from worldloom.planning.goals import GoalsConfig, read_goals, run_trials, write_goals
from worldloom.planning.pusht import PushT, state_slots


@pytest.fixture(scope="module")
def plays():
    return [play(Simulator(), 100, np.random.default_rng(seed)) for seed in range(8)]


def test_restoring_a_state_gives_it_back(plays):
    simulator = Simulator()
    for state in (np.array([50, 60, 200, 200, np.pi / 2, 30, -40]), *plays[0].states[::10]):
        simulator.restore(state)
        np.testing.assert_allclose(simulator.state(), state, atol=1e-9)


def test_steps_and_frames_are_those_of_the_real_environment():
    real, ours = gymnasium.make("gym_pusht/PushT-v0", obs_type="pixels_agent_pos"), Simulator()
    _, info = real.reset(options={"reset_to_state": [200, 150, 220, 200, 0]})
    ours.restore(np.r_[info["pos_agent"], info["block_pose"], info["vel_agent"]])
    for _ in range(10):
        seen, *_, info = real.step(info["pos_agent"] + [0, 30])
        ours.push(np.array([0, 30]))
    assert info["block_pose"][1] > 220
    np.testing.assert_allclose(ours.state()[2:4], info["block_pose"][:2], atol=1e-6)
    np.testing.assert_array_equal(ours.frame(), seen["pixels"])


def test_play_is_seeded_and_rich_in_contact(plays):
    np.testing.assert_array_equal(
        play(Simulator(), 100, np.random.default_rng(0)).states, plays[0].states
    )
    assert np.mean([played.touched for played in plays]) > 0.4


def test_velocities_follow_from_actions(plays):
    np.testing.assert_allclose(
        pusher_velocities(plays[0].actions), plays[0].states[:, 5:], atol=1e-6
    )


@pytest.mark.parametrize(
    ("offset", "strict", "block"),
    [
        ([14, 0, 14, 0, 0], True, True),
        ([15, 0, 0, 15, 0], False, True),
        ([0, 0, 0, 0, 6.0], True, True),
        ([0, 0, 0, 0, 0.36], False, False),
    ],
)
def test_success_is_one_distance_and_a_wrapped_angle(offset, strict, block):
    state = np.pad(offset, (0, 2))
    assert (reached(state, 0 * state), reached(state, 0 * state, with_pusher=False)) == (
        strict,
        block,
    )


def test_goals_leave_out_those_met_and_replaying_the_actions_reaches_the_rest(plays, tmp_path):
    with write_sequences(tmp_path / "truth", "states") as writer:
        writer.details["steps_per_frame"] = 1
        writer.add(
            {"name": "still", "split": "test"},
            states=plays[0].states[[0] * 27],
            actions=np.zeros((27, 2)),
        )
        for number, played in enumerate(plays):
            writer.add(
                {"name": str(number), "split": "test" if number < 4 else "train"},
                states=played.states,
                actions=played.actions,
            )
    write_goals(
        task := PushT(),
        SequenceStore(tmp_path / "truth", "states"),
        tmp_path / "goals",
        GoalsConfig(count=12, steps_ahead=25),
        50,
        0,
    )
    goals, already_met = read_goals(tmp_path / "goals")
    assert (already_met, goals.episode.value_counts().to_dict()) == (2, dict.fromkeys("0123", 3))
    actions = np.stack(
        [plays[int(goal.episode)].actions[goal.frame :][:25] for goal in goals.itertuples()]
    )
    envs = [task.env((32, 32)) for _ in goals.index]
    assert run_trials(task, envs, lambda _: actions, goals, 25, "").strict_last.all()
    overshot = run_trials(task, envs, lambda _: actions, goals, 50, "")
    assert pd.Series([overshot.strict_any.all(), not overshot.strict_last.any()]).all()


def test_the_geometry_of_a_mask_by_hand():
    mask = torch.zeros(10, 10)
    mask[2, [6, 7]] = torch.tensor([3.0, 1.0])
    size = (3 / 16) ** 0.5 / 10
    assert mask_poses(mask, 2).tolist() == pytest.approx(
        [0.175, -0.25, 2 * size, 0, size], abs=1e-4
    )
    assert mask_poses(0 * mask, 2).abs().max() < 1e-5


def test_a_single_pixel_has_no_axis_and_no_size_wherever_it_is():
    pixels = torch.eye(48 * 48).view(-1, 48, 48) * torch.rand(48 * 48, 1, 1).clamp(min=0.2)
    assert mask_poses(pixels, 5)[:, 2:].abs().max() < 0.1 / 48


def test_colour_slots_hold_the_poses_without_labels(plays):
    states = np.concatenate([played.states[::10] for played in plays])
    frames, encoder = (
        Simulator().render(states),
        ColourSlots(ColourSlotsConfig(num_slots=4, axis_scale=5, scenery_share=0.4)),
    )
    encoder.fit(torch.from_numpy(frames))
    assert encoder.is_scenery.sum() == 2
    slots, true = (
        encoder.encode(frames)[:, ~encoder.is_scenery].numpy(),
        state_slots(states),
    )
    pusher, block = (slots[:, index] for index in slots[..., 4].mean(0).argsort())
    assert 512 * np.linalg.norm(pusher[:, :2] - true[:, 0, :2], axis=1).mean() < 3
    angles = (np.arctan2(found[:, 3], found[:, 2]) for found in (block, true[:, 1]))
    assert np.degrees(turn_between(*angles)).mean() < 4


def test_a_recorded_target_outside_the_arena_is_reached():
    simulator = Simulator()
    simulator.restore(np.array([20.0, 100, 250, 250, 0, 0, 0]))
    for _ in range(10):
        simulator.push(np.array([-30, 100]) - simulator.state()[:2])
    assert simulator.state()[:2] == pytest.approx([-30, 100], abs=1)


def test_clutter_changes_the_looks_by_episode_and_not_the_places(plays):
    state = plays[0].states[40]
    plain = Simulator().render(state[None])[0].astype(int)
    block = np.abs(plain - [143, 163, 184]).max(2) < 6
    frames = [Clutter((96, 96), seed).frame(state, 0) for seed in (0, 0, 1)]
    assert np.array_equal(frames[0], frames[1])
    assert np.abs(np.median(frames[0][block], 0) - np.median(frames[2][block], 0)).max() > 20
    assert np.mean(np.abs(frames[0][block] - np.median(frames[0][block], 0)).max(1) < 20) > 0.8
    assert not np.array_equal(frames[0], Clutter((96, 96), 0).frame(state, 10))
