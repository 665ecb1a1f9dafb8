"""The papers' predictors on slots with geometry."""

import numpy as np
import pytest
import torch
from helpers import CPU, store_of

import worldloom
from worldloom.cjepa.training import slot_windows, train_predictor
from worldloom.data.store.sequences import Joined
from worldloom.encoders.config import SlotLayout
from worldloom.encoders.geometry import squared_accelerations
from worldloom.pipeline.arms import overlaid
from worldloom.pipeline.systems import system_named
from worldloom.training import kernels
from worldloom.training.loop import Run

CODE = {
    "centre_weight": 100, "presence_weight": 4, "velocity": True, "appearance": False,
    "mirror": "none", "by_acceleration": 0,
}  # fmt: skip
ARM = {
    "encoder": "any",
    "mask": {"num_slots": 0},
    "predictor": {
        "history": 3, "future": 2, "frameskip": 1, "normalise": True, "residual": True,
        "transformer": {"layers": 2, "width": 32, "heads": 2, "mlp_dim": 64},
        "geometry_code": CODE,
    },
    "train": {"steps": 400, "batch_size": 32, "lr": 1e-2, "optimizer": "muon", "validations": 1},
}  # fmt: skip
SYSTEMS = "cjepa", "slotformer", "ocvp_seq"


def arm_of(system="cjepa", **changes):
    return system_named("reason.arms", system).settings(overlaid(ARM, changes))


def predictor(system="cjepa", trained=True, **changes):
    """Not fitted: no column is scaled, and a typical step is 0.1."""
    arm = arm_of(system, **changes)
    model = system_named("reason.arms", system).make(arm, SlotLayout(4, 10, has_geometry=True))
    model.normaliser.step.fill_(0.1)
    if trained:
        torch.nn.init.normal_(model.head.weight, std=0.02)
    return model.eval().requires_grad_(False)


def gliding(frames=5):
    """(1, frames, 4, 10): objects in slots 0 and 2, which move by (0.1, 0) and (0, -0.05)."""
    slots = torch.zeros(1, frames, 4, 10)
    slots[..., ::2, :] = torch.rand(2, 10)
    slots[..., ::2, 0] = 1
    moves = torch.tensor([[0.1, 0], [0, -0.05]])
    slots[..., ::2, 1:3] = 0.4 + torch.arange(frames)[:, None, None] * moves
    return slots


def test_a_slots_input_is_its_geometry_and_its_velocity_in_steps():
    slots = gliding(3)
    slots[:, 0, 2] = 0  # it enters in the second frame
    slots[:, 2, 3] = slots[:, 2, 0]  # and this one in the last, with no velocity to show
    code = predictor().normaliser
    inputs = code.inputs(code(slots))[0]
    torch.testing.assert_close(inputs[..., :8], slots[0, ..., :8])
    expected = torch.zeros(3, 4, 2)
    expected[:, 0, 0], expected[1:, 2, 1] = 1, -0.5
    torch.testing.assert_close(inputs[..., 8:], expected)


@pytest.mark.parametrize("system", SYSTEMS)
def test_the_loss_of_copying_by_hand(system):
    window = gliding()
    window[:, 4, 2] = 0  # it leaves, so only its presence counts there
    window[:, 2:, 3] = window[:, 2:, 0]  # it showed no velocity, so it does not count
    window[:, 3:, 0, 3] += 0.5  # an extent
    window[:, 3:, 0, 9] += 7  # appearance, which is not scored
    squares = 100 * (0.1**2 + 0.2**2 + 0.05**2) + 4 * 1 + 2 * 0.5**2
    loss, _ = predictor(system, trained=False).loss(window)
    assert loss == pytest.approx(squares / (2 * 4 * 10), 1e-5)


def test_the_history_weight_scales_the_loss_on_masked_objects_alone():
    window = gliding()[:, :, :1].repeat(1, 1, 4, 1)
    for weight in (0, 1, 3):
        model = predictor(trained=False, mask={"num_slots": 1, "history_weight": weight})
        terms = model.loss(window)[1]
        # The masked object is copied from its first frame, and the others from their third.
        assert terms["history"] == pytest.approx(weight * 100 * (0.01 + 0.04) / (2 * 10), 1e-5)
        assert terms["future"] == pytest.approx(100 * (0.09 + 0.16 + 3 * 0.05) / 80, 1e-5)


@pytest.mark.parametrize("system", SYSTEMS)
def test_it_copies_appearance_leaves_empty_slots_empty_and_ignores_their_order(system):
    model, history, order = predictor(system), gliding(3), [3, 2, 0, 1]
    future = model(history)
    assert not torch.allclose(future[..., 1:3], history[:, -1:, :, 1:3], atol=1e-3)
    torch.testing.assert_close(future[..., 8:], history[:, 1:, :, 8:])
    assert not future[:, :, 1::2].any()
    torch.testing.assert_close(model(history[:, :, order]), future[:, :, order])


@pytest.mark.parametrize("system", ["cjepa", "slotformer"])
def test_empty_slots_other_rows_and_the_fast_path_change_nothing(system, monkeypatch):
    model, history = predictor(system), gliding(3)
    future = model(history)
    torch.testing.assert_close(model(history[:, :, ::2]), future[:, :, ::2])
    batch = torch.cat([history, history[:, :, [0, 2, 2, 0]], 0 * history])
    together = model(batch)
    torch.testing.assert_close(together[:1], future)
    assert not together[2].any()
    monkeypatch.setattr(kernels, "ENABLED", False)
    torch.testing.assert_close(model(batch), together)


def test_a_masked_object_shows_only_where_it_entered_and_how_fast():
    model = predictor(predictor={"history": 4})
    history, masked = gliding(4), torch.zeros(1, 4, 4, dtype=torch.bool)
    history[:, 0, 2], masked[:, 1:, 2] = 0, True
    future = model(history, masked)
    assert future[:, :, 2, 0].min() > 0.5
    for frame, is_seen in ((1, True), (2, True), (3, False)):  # frame 2 gives frame 1 its velocity
        moved = history.clone()
        moved[:, frame, 2, 1] += 0.2
        assert torch.equal(model(moved, masked), future) != is_seen


@pytest.mark.parametrize("attention", ["all", "own"])
def test_only_full_attention_lets_one_object_see_another(attention):
    model, history = predictor(predictor={"attention": attention}), gliding(3)
    moved = history.clone()
    moved[:, :, 2, 1] += 0.2
    same = torch.allclose(model(moved)[:, :, 0], model(history)[:, :, 0], atol=1e-6)
    assert same == (attention == "own")


def test_windows_are_sampled_where_an_object_turns_and_from_a_share_of_the_videos(tmp_path):
    videos = [gliding(12)[0].numpy() for _ in range(10)]
    videos[9][8:, 0, 2] += 0.3 * np.arange(1, 5)
    np.testing.assert_allclose(squared_accelerations(videos[9]), 0.09 * np.eye(12)[8], atol=1e-6)
    data = Joined(store_of(tmp_path / "slots", "slots", {"train": videos, "validation": videos}))
    arm = arm_of(predictor={"geometry_code": {"by_acceleration": 0.5}}, data_share=0.2)
    training, validation = slot_windows(arm, data, ["slots"])
    assert (training.data.names, validation.episodes) == (["train0", "train9"], 10)
    chosen = training.choose(0, 0, 32)
    assert len(np.unique(chosen[:16], axis=0)) == 16
    assert np.unique(chosen[16:], axis=0).tolist() == [[1, 4], [1, 5]]  # frame 8 is in their future


def head_on(rng):
    """(8, 3, 10): two discs on a line. They swap velocities where they are 0.2 apart."""
    speeds, meeting = rng.uniform([0.01, -0.05], [0.05, -0.01]), rng.uniform(3, 6)
    since = np.arange(8)[:, None] - meeting
    video = np.zeros((8, 3, 10), np.float32)
    video[:, :2, :4] = 1, 0, rng.uniform(0.3, 0.7), 0.1
    start = rng.uniform(0.3, 0.5) + np.array([0, 0.2])
    video[:, :2, 1] = start + since * np.where(since < 0, speeds, speeds[::-1])
    return video[:, rng.permutation(3)]


@pytest.mark.parametrize(
    ("system", "attention", "learns"),
    [*((system, {}, True) for system in SYSTEMS), ("cjepa", {"attention": "own"}, False)],
)
def test_it_learns_a_collision_unless_it_is_blind_to_others(tmp_path, system, attention, learns):
    rng = np.random.default_rng(0)
    counts = {"train": 300, "validation": 8}
    videos = {split: [head_on(rng) for _ in range(count)] for split, count in counts.items()}
    arm = arm_of(system, predictor=attention)
    slots = store_of(tmp_path / "slots", "slots", videos)
    train_predictor(arm, slots, Run(CPU, 0, tmp_path / "curves")).save(tmp_path / "model")
    test = np.stack([head_on(rng)[1:6] for _ in range(200)])
    found = worldloom.load_model(tmp_path / "model")(test[:, :3]).numpy()[..., 1]
    x = test[..., 1]
    straight = x[:, 2:3] + (x[:, 2:3] - x[:, 1:2]) * np.array([1, 2])[:, None]
    share = np.abs(found - x[:, 3:]).mean() / np.abs(straight - x[:, 3:]).mean()
    assert share < 0.3 if learns else share > 0.45
