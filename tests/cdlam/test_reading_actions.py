"""Reading commands from latents, their delay, and a planted bias."""

import cv2
import numpy as np
import pytest
import torch

from worldloom.cdlam.bridge import explained_shares, fit_reader, in_context
from worldloom.data.sources.actions.kinds import delayed
from worldloom.data.store.sequences import Joined, SequenceStore, write_sequences
from worldloom.evaluation.latent_actions.few_labels import few_label_scores
from worldloom.extensions.planted_bias import PlantedBias, nuisance
from worldloom.pipeline.errors import WorldloomError
from worldloom.recipes.cdlam.commands import ActionsConfig, best_delay, column_kinds


def test_a_steps_context_by_hand():
    rows = in_context(np.arange(10.0)[:, None] ** 2, 4)
    assert rows[4].tolist() == [16, 25, 9, 36, 4, (49 + 64) / 2, (1 + 0) / 2, 1]
    assert rows[9, :3].tolist() == [81, 81, 64]


def test_r_squared_by_hand():
    targets = [np.array([[0.0, 7], [0, 7]]), np.array([[4.0, 7], [4, 7]])]
    shares = explained_shares([np.full((2, 2), 1.0), targets[1]], targets)
    np.testing.assert_array_equal(shares, [[0.75, np.nan], [1, np.nan]])


@pytest.mark.parametrize(("context", "lagging"), [(0, 0), (2, 1)])
def test_the_reader_finds_a_lagging_command_and_does_not_fit_noise(context, lagging):
    rng = np.random.default_rng(0)

    def episode():
        commands = rng.normal(size=(60, 3))
        shown = np.c_[commands[:, 0], delayed(commands, 2)[:, 1], rng.normal(size=(60, 12))]
        return shown + 5, 100 * commands + 3

    weights = fit_reader([episode() for _ in range(6)], context)
    inputs, commands = zip(*(episode() for _ in range(20)), strict=True)
    shares = explained_shares((in_context(own, context) @ weights for own in inputs), commands)
    assert shares.mean(0) == pytest.approx([1, lagging, 0], abs=0.08)


@pytest.mark.parametrize("delay", [0, 1, 5])
def test_the_delay_is_measured(delay):
    rng = np.random.default_rng(delay)
    commands = [rng.normal(size=(80, 4)).cumsum(0) * [1, 100, 0, 1] for _ in range(4)]
    flows = [delayed(own, delay)[:, [1]] + rng.normal(size=(80, 3)) for own in commands]
    assert best_delay(commands, flows) == delay
    assert delayed(np.array([[1], [2], [3]]), -1).tolist() == [[2], [3], [0]]


@pytest.mark.parametrize("informative", [True, False])
def test_few_labels_tell_latents_that_show_the_commands_from_noise(tmp_path, informative):
    rng = np.random.default_rng(0)
    with write_sequences(tmp_path / "data", "episodes") as writer:
        for number, split in enumerate(["train"] * 4 + ["test"] * 3):
            commands = rng.normal(size=(16, 2))
            latents = np.c_[commands * informative, rng.normal(size=(16, 2))]
            record = {"name": str(number), "split": split}
            writer.add(record, commands=commands, latents=latents)
    scores = few_label_scores(Joined(SequenceStore(tmp_path / "data", "episodes")), [2, 9], 0, 0)
    assert set(scores) == {"labels_2_r2", "few_labels_r2"}
    assert scores["labels_2_r2"].mean() == pytest.approx(int(informative), abs=0.3)


def test_a_planted_bias_follows_the_camera_and_the_scene_at_the_stated_strength():
    first = torch.nn.functional.avg_pool2d(torch.rand(400, 3, 24, 24), 5, 1)
    first = first + torch.rand(400, 3, 1, 1)
    shifts = torch.randint(-1, 2, (400, 2))
    second = torch.stack([f.roll(s.tolist(), (2, 1)) for f, s in zip(first, shifts, strict=True)])
    found = nuisance(first, second)
    assert torch.corrcoef(torch.stack([found[:, 0], shifts[:, 0]]))[0, 1] > 0.9
    latents = torch.randn(400, 8) * torch.tensor([4.0, 2, 0, 0, 0, 0, 0, 0])
    planted = PlantedBias(8)
    planted.fit(found, latents, 0.5)
    assert planted(first, second).std(0).tolist() == pytest.approx([2, 1] + [0] * 6, abs=0.25)


@pytest.mark.parametrize(("kind", "wrong"), [("absolute", "relative"), ("relative", "absolute")])
def test_the_video_tells_smooth_targets_from_smooth_moves(tmp_path, kind, wrong):
    rng = np.random.default_rng(0)
    ground = cv2.resize(rng.integers(256, size=(16, 16, 3), dtype=np.uint8), (128, 128))
    with write_sequences(tmp_path / "episodes", "episodes") as writer:
        for name in "abcd":
            path = 10 * np.sin(np.arange(61)[:, None] * [0.2, 0.15] + rng.uniform(0, 6, 2))
            frames = np.stack([cv2.getRectSubPix(ground, (64, 64), 64 + at) for at in path[:-1]])
            actions = path[:-1] if kind == "absolute" else np.diff(path, axis=0)
            writer.add({"name": name, "split": "train"}, frames=frames, actions=actions)
    store = SequenceStore(tmp_path / "episodes", "episodes")
    kinds = column_kinds("robot", store, ActionsConfig(source=None, kind=kind))
    assert set(kinds) == {"position" if kind == "absolute" else "relative"}
    with pytest.raises(WorldloomError, match=f"of the video's motion.*write `kind: {kind}`"):
        column_kinds("robot", store, ActionsConfig(source=None, kind=wrong))
