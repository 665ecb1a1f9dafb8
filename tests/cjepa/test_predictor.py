import numpy as np
import pytest
import torch
from helpers import CPU, store_of

import worldloom
from worldloom.cjepa.config import CjepaConfig
from worldloom.cjepa.masking import sample_masks
from worldloom.cjepa.model import Cjepa
from worldloom.cjepa.training import train_predictor
from worldloom.evaluation.slot_rollouts import horizon_errors
from worldloom.pipeline.systems import system_named
from worldloom.predictors.config import RolloutConfig
from worldloom.training.loop import Run

SHAPE = {
    "history": 3,
    "future": 2,
    "frameskip": 1,
    "normalise": False,
    "residual": False,
    "transformer": {"layers": 2, "width": 32, "heads": 2, "mlp_dim": 64},
}


def predictor(hidden=2, **changes):
    model = Cjepa(CjepaConfig(**SHAPE | changes, slot_dim=8, mask={"num_slots": hidden}))
    torch.nn.init.normal_(model.head.weight)
    return model.eval()


def masks_of_seed(model, seed, batch):
    torch.manual_seed(seed)
    masks = sample_masks(model.config.mask, batch, 3, 4)
    torch.manual_seed(seed)
    return masks


@pytest.mark.parametrize("residual", [False, True])
def test_permuting_slots_permutes_the_output(residual):
    model, history, order = predictor(residual=residual), torch.randn(3, 3, 4, 8), [2, 0, 3, 1]
    torch.testing.assert_close(
        model(history[:, :, order]), model(history)[:, :, order], atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("residual", [False, True])
def test_hidden_history_and_the_future_cannot_reach_the_prediction(residual):
    model, window, seen = predictor(residual=residual), torch.randn(5, 5, 4, 8), []
    model.transformer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    hidden = masks_of_seed(model, 1, 5)
    altered, visibly_altered = window.clone(), window.clone()
    altered[:, :3][hidden] += 9
    altered[:, 3:] += 9
    visibly_altered[:, :3][~hidden] += 9
    for each in (window, altered, visibly_altered):
        torch.manual_seed(1)
        model.loss(each)
    assert torch.equal(seen[0], seen[1])
    assert not torch.equal(seen[0], seen[2])
    assert torch.equal(*(model._fill(each[:, :3], hidden, 1) for each in (window, altered)))


def test_a_hidden_token_is_its_first_slot_plus_mask_token_and_time_code():
    model, history = predictor(), torch.randn(1, 3, 4, 8)
    hidden = torch.zeros(1, 3, 4, dtype=torch.bool)
    hidden[0, 2, 1] = True
    tokens = model.tokens(history, hidden)[0] - model.temporal_embedding
    query = model.anchor(history[0, 0, 1]) + model.mask_token
    torch.testing.assert_close(tokens[2:, 1], query.expand(3, -1))
    torch.testing.assert_close(tokens[1, 1], model.embed(history[0, 1, 1]))


@pytest.mark.parametrize("frameskip", [1, 2, 3])
def test_rollout_interleaves_its_streams(frameskip):
    model = predictor(frameskip=frameskip)
    steps = torch.tensor([1.0, 2.0]).view(1, 2, 1, 1)
    model.forward = lambda past: past[:, -1:] + steps * (past[:, -1:] - past[:, -2:-1])
    video = torch.arange(23.0).view(23, 1, 1) + 100 * torch.arange(2.0).view(2, 1, 1, 1)
    video = video.expand(2, 23, 4, 8)
    assert torch.equal(model.rollout(video[:, :10], 13), video[:, 10:])
    assert torch.equal(model.rollout(video[1, :10], 13), video[1, 10:])


def test_rollout_refuses_too_short_a_history():
    with pytest.raises(worldloom.WorldloomError, match="at least 6 frames"):
        predictor(frameskip=2).rollout(np.zeros((5, 4, 8), np.float32), 4)


@pytest.mark.parametrize(
    ("system", "residual"),
    [("cjepa", False), ("cjepa", True), ("slotformer", False), ("ocvp_seq", True)],
)
def test_it_learns_to_beat_copying_and_survives_saving(tmp_path, system, residual):
    rng = np.random.default_rng(0)

    def rotating():
        phases = rng.uniform(0, 7, (3, 1)) + 0.5 * np.arange(16)[:, None, None]
        identity = np.broadcast_to(np.eye(4)[rng.permutation(4)[:3]], (16, 3, 4))
        return 5 + np.concatenate([np.sin(phases), np.cos(phases), identity], 2, dtype=np.float32)

    videos = {split: [rotating() for _ in range(40)] for split in ("train", "validation", "test")}
    slots = store_of(tmp_path / "slots", "slots", videos)
    arm = system_named("reason.arms", system).settings(
        {
            "encoder": "any",
            "mask": {"num_slots": 1},
            "predictor": SHAPE | {"normalise": True, "residual": residual},
            "train": {"steps": 200, "batch_size": 16, "lr": 5e-3},
        }
    )
    train_predictor(arm, slots, Run(CPU, 0, tmp_path / "curves")).save(tmp_path / "model")
    model = worldloom.load_model(tmp_path / "model")
    errors = horizon_errors(model, slots, RolloutConfig(frames=4, starts=2))
    assert errors.error.mean() < 0.3 * errors.copy_error.mean()
    # Two of six values turn on a unit circle by 0.5 a frame.
    assert errors[errors.horizon == 1].copy_error.mean() == pytest.approx(
        (2 - 2 * np.cos(0.5)) / 6, 1e-4
    )
