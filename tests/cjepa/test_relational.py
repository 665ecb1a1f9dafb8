import numpy as np
import pytest
import torch

import worldloom
from worldloom.data.store.sequences import SequenceStore, write_sequences
from worldloom.evaluation.slot_rollouts import pixel_errors
from worldloom.extensions.relational import model as relational
from worldloom.extensions.relational.config import RelationalConfig
from worldloom.predictors.config import RolloutConfig


def predictor(trained=True, **options):
    model = relational.RelationalPredictor(
        RelationalConfig(
            history=4, future=4, frameskip=1, normalise=True, slot_dim=10,
            transformer={"layers": 1, "width": 16, "heads": 2, "mlp_dim": 16},
            mask={"num_slots": 1}, options=options,
        )
    )  # fmt: skip
    model.step.fill_(0.04)
    for weight in model.parameters() if trained else ():
        torch.nn.init.normal_(weight, std=0.2)
    return model.eval().requires_grad_(False)


def gliding(frames=4):
    """(1, frames, 4, 10): three objects within reach of one another, and an empty slot."""
    slots = torch.zeros(1, frames, 4, 10)
    slots[..., :3, :] = 0.1 * torch.rand(3, 10)
    slots[..., :3, 0] = 1
    starts = torch.tensor([[0.4, 0.4], [0.6, 0.4], [0.5, 0.6]])
    slots[..., :3, 1:3] = starts + torch.arange(frames)[:, None, None] * torch.tensor([0.01, -0.02])
    return slots


def test_before_training_it_carries_on_at_constant_velocity():
    slots = gliding(12)
    assert predictor(False).rollout(slots[:, :4], 8) == pytest.approx(slots[:, 4:], abs=1e-5)
    still = predictor(False, velocities=False)(slots[:, :4])
    assert still == pytest.approx(slots[:, 3:4].expand_as(still), abs=1e-6)


@pytest.mark.parametrize("attention", ["own", "all"])
def test_it_is_equivariant_and_leaves_empty_slots_empty(attention):
    model, slots, order = predictor(attention=attention), gliding(), [2, 3, 0, 1]
    assert model(slots[:, :, order]) == pytest.approx(model(slots)[:, :, order], abs=1e-5)
    assert not model(slots)[:, :, 3].any()


def test_nothing_of_a_masked_slot_gets_through_but_its_anchor():
    model, slots, masked = predictor(), gliding(), torch.zeros(1, 4, 4, dtype=torch.bool)
    masked[:, 1:, 0] = True
    other = torch.where(masked[..., None], torch.rand(slots.shape), slots)
    assert torch.equal(model(slots, masked), model(other, masked))
    other[:, 0, 0, 1] += 0.01
    assert not torch.equal(model(slots, masked), model(other, masked))


@pytest.mark.parametrize(("options", "affected"), [({}, True), ({"pairs": None}, False)])
def test_without_the_pair_term_objects_cannot_see_one_another(options, affected):
    model, slots = predictor(**options), gliding()
    change = (model(slots)[:, :, 0] - model(slots[:, :, :1])[:, :, 0]).abs().max()
    assert (change > 1e-4) == affected


def test_an_object_out_of_reach_has_no_effect():
    model, slots = predictor(False), gliding()[:, :, :2]
    torch.nn.init.normal_(model.pair_term.push.weight, std=0.1)
    alone = model(slots[:, :, :1])
    assert (model(slots)[:, :, :1] - alone).abs().max() > 1e-4
    slots[:, :, 1, 1] += 0.35
    assert model(slots)[:, :, :1] == pytest.approx(alone, abs=1e-6)


@pytest.mark.parametrize(
    ("options", "history", "future", "appearance"),
    [
        # Past 0.1, smooth L1 is |d| - 0.05, and below it d² / 0.2. The mean t is 2, or 5.5.
        ({}, 0.375 * 2 - 0.05, 0.375 * 5.5 - 0.05, 0.05**2 / 0.2),
        # The mean t² is 14 / 3, or 31.5.
        ({"loss": "mse"}, 0.15625 * 14 / 3, 0.15625 * 31.5, 0.05**2),
    ],
)
def test_the_loss_by_hand(monkeypatch, options, history, future, appearance):
    """The masked object 0 is left at its anchor, so at frame t it is (t / 4, t / 2) steps off."""
    model, window = predictor(False, **options), gliding(8)
    masked = torch.zeros(1, 4, 4, dtype=torch.bool)
    masked[:, 1:, 0] = True
    monkeypatch.setattr(relational, "sample_masks", lambda *_: masked)
    window[:, 4:, 1, 9] += 0.05  # one of the 7 columns after the centre
    window[:, 7, 2] = 0  # of an object that has left, only presence counts, by a quarter
    window[:, 6:, 3] = 1  # an object that enters later is not counted
    future = (4 * future + 4 * appearance / 7 + 1 / 4) / 12  # 4 frames of 3 objects
    loss, terms = model.loss(window)
    found = loss.item(), terms["history"].item(), terms["future"].item()
    assert found == pytest.approx((history + future, history, future), abs=2e-5)


def test_it_is_saved_whole(tmp_path):
    model, slots = predictor(), gliding()
    model.save(tmp_path / "model")
    assert torch.equal(worldloom.load_model(tmp_path / "model")(slots), model(slots))


def test_errors_in_pixels_by_hand(tmp_path):
    """Objects 0 and 1 collide at frame 6, and from there are 3 pixels off their courses."""
    video = gliding(10)[0].numpy()
    centres = 100 * video[:, :3, 1:3]
    centres[6:, :2, 0] += 3
    collisions = np.zeros((10, 3, 3), bool)
    collisions[6, [0, 1], [1, 0]] = True
    with write_sequences(tmp_path / "slots", "slots") as writer:
        writer.details["geometry"] = True
        for name in ("graded", "ungraded"):
            writer.add({"name": name, "split": "test"}, slots=video)
    with write_sequences(tmp_path / "objects", "objects") as writer:
        writer.details.update(probe=(100 * np.eye(10, 2, -1)).tolist(), probe_bias=[0, 0])
        owners = np.tile([0, 1, 2], (10, 1))
        writer.add(
            {"name": "graded"},
            owners=owners,
            places=centres,
            centres=centres,
            collisions=collisions,
        )
    stores = (SequenceStore(tmp_path / kind, kind) for kind in ("slots", "objects"))
    copying = predictor(False, velocities=False)
    table = pixel_errors(copying, *stores, RolloutConfig(frames=4, starts=1)).set_index("episode")
    assert table.hit_error_constant_velocity["graded"] == pytest.approx(3, abs=1e-3)
    assert table.hit_error["graded"] == pytest.approx(
        np.mean([np.hypot(t + 3, 2 * t) for t in range(1, 5)])
    )
    assert table.pixel_error_constant_velocity["graded"] == pytest.approx(1, abs=1e-3)
    assert table.track_error["ungraded"] == pytest.approx(2.5 * np.sqrt(5))
    assert table.loc["ungraded"].notna().sum() == 2
