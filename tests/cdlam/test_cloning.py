"""The cloning test: its task, its labels, and that true labels teach the policy."""

import numpy as np
import pytest
from helpers import CPU

from worldloom.data.store.sequences import Joined, SequenceStore, write_sequences
from worldloom.data.worlds.tabletop.reaching import MAX_STEP, REACHED, Reach
from worldloom.data.worlds.tabletop.rendering import Nuisance
from worldloom.evaluation.latent_actions.cloning import (
    cloned,
    estimated_labels,
    final_distances,
    true_labels,
)
from worldloom.training.config import TrainConfig
from worldloom.training.loop import Run

PLAIN = Nuisance(shake=0, lighting=0, distractor=0, texture=0)


def scenes(seed, count):
    return [Reach(PLAIN, 32, rng) for rng in np.random.default_rng(seed).spawn(count)]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """The hand goes to its goal, and the latents are a linear code of its commands."""
    folder = tmp_path_factory.mktemp("cloning") / "videos"
    with write_sequences(folder, "episodes") as writer:
        for number, scene in enumerate(scenes(0, 60)):
            commands = np.tile(np.r_[scene.target - scene.state.hand[:2], 0, 0] / 12, (13, 1))
            frames = [(scene.frame(), scene.step(command))[0] for command in commands]
            writer.add(
                {"name": str(number), "split": "train"},
                frames=np.stack(frames), commands=commands, latents=commands[:, 1::-1] * [3, -2],
            )  # fmt: skip
    return Joined(SequenceStore(folder, "episodes"))


def test_the_hand_moves_no_faster_than_the_robot_and_ends_in_the_goal_frame():
    (scene,) = scenes(1, 1)
    far = scene.distance()
    for step in range(20):
        scene.step(np.r_[scene.target - scene.state.hand[:2], 0, 0])
        assert scene.distance() == pytest.approx(max(0, far - MAX_STEP * (step + 1)), abs=1e-6)
    assert far > 4 * REACHED
    assert np.abs(scene.frame().astype(int) - scene.goal).max() <= 1


def test_a_few_labelled_episodes_label_the_rest(data):
    names = data.having("commands", "train")
    found, true = estimated_labels(data, names, names[:8]), true_labels(data, names)
    np.testing.assert_allclose([found[n] for n in names], [true[n] for n in names], atol=1e-3)


def test_true_labels_teach_the_policy_and_reversed_ones_do_not(data, tmp_path):
    true = true_labels(data, data.having("commands", "train"))
    config = TrainConfig(steps=150, batch_size=32, lr=1e-2, optimizer="muon", validations=1)
    reached = []
    for sign in (1, -1):
        labels = {name: sign * commands for name, commands in true.items()}
        policy = cloned(data, labels, config, Run(CPU, 0, tmp_path / str(sign)))
        reached.append(
            np.less(final_distances(policy, scenes(2, 10), (32, 32), "squeeze"), REACHED)
        )
    assert reached[0].mean() >= 0.7
    assert not reached[1].any()


@pytest.mark.parametrize("command", [[1, 1, 1, 1], [-1, 1, 1, 0], [1, 1, -1, 0], [-1, 1, -1, 0]])
def test_a_wild_policy_cannot_take_the_hand_out_of_view(command):
    scene = Reach(PLAIN, 128, np.random.default_rng(0))
    for _ in range(20):
        scene.step(np.array(command))
    assert (scene.frame().min(2) > 200).mean() > 0.005  # the robot is white
