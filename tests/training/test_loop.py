from copy import deepcopy
from itertools import islice, repeat

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import CPU, store_of

from worldloom.nn.config import TransformerConfig
from worldloom.nn.layers import Transformer
from worldloom.pipeline.errors import WorldloomError
from worldloom.store.sequences import Joined
from worldloom.training.config import TrainConfig
from worldloom.training.hardware import Hardware
from worldloom.training.loop import Learner, Run
from worldloom.training.optimiser import Optimiser, orthogonalised
from worldloom.training.windows import pools, window_batches


class Level(torch.nn.Linear):
    """Outputs one learned number, starting at 0."""

    def __init__(self):
        super().__init__(1, 1, bias=False)
        torch.nn.init.zeros_(self.weight)

    def loss(self, target):
        self.output = self(torch.ones(1, 1))
        return (self.output.float() - target).square().mean(), {}


def fit(folder, target, validation_target, hardware=CPU):
    model, config = Level(), TrainConfig(steps=60, batch_size=1, lr=0.1, validations=30)
    batches = (repeat((torch.tensor(value),)) for value in (target, validation_target))
    return model, Run(hardware, 0, folder).train(model, batches, config)


def test_the_best_checkpoint_is_kept_and_curves_are_written(tmp_path):
    model, best = fit(tmp_path, 3.0, 1.0)
    assert model.weight.item() == pytest.approx(1, abs=0.1)
    curve = pd.read_csv(tmp_path / "plots/metrics/validation/loss.tsv", sep="\t")
    assert len(curve) == 30
    assert best["step"] == curve.step[curve.loss.idxmin()] < 60


@pytest.mark.parametrize(
    ("targets", "when"), [((np.nan, 1.0), "at step 1"), ((1.0, np.inf), "on validation")]
)
def test_a_non_finite_loss_stops_training(tmp_path, targets, when):
    with pytest.raises(WorldloomError, match=f"{tmp_path.name}: the loss became .* {when}"):
        fit(tmp_path, *targets)


def test_mixed_precision_is_used_when_chosen(tmp_path):
    model, _ = fit(tmp_path, 1.0, 1.0, Hardware(device="cpu", precision="bf16"))
    assert (model.output.dtype, model.weight.dtype) == (torch.bfloat16, torch.float32)
    assert fit(tmp_path, 1.0, 1.0)[0].output.dtype == torch.float32


def test_schedules_against_hand_worked_values():
    shape = {"steps": 111, "batch_size": 1, "lr": 1, "warmup": 10 / 111, "final_lr_share": 0.25}
    shares = [TrainConfig(**shape).lr_share(step) for step in (0, 4, 10, 60, 110)]
    assert shares == pytest.approx([0.1, 0.5, 1, 0.625, 0.25])
    assert TrainConfig(**shape, decay="exponential").lr_share(60) == pytest.approx(0.5)


def test_computing_some_outputs_equals_computing_all():
    model = Transformer(TransformerConfig(layers=2, width=8, heads=2, head_dim=6, mlp_dim=8))
    tokens = torch.randn(2, 7, 8)
    torch.testing.assert_close(model(tokens, outputs=slice(4, None)), model(tokens)[:, 4:])


def test_a_pass_holds_every_window_once_and_none_crosses_episodes(tmp_path):
    videos = {"train": [np.arange(6), 100 + np.arange(7)], "test": [200 + np.arange(9)]}
    store = store_of(tmp_path / "store", "slots", videos)
    config = TrainConfig(steps=1, batch_size=5, lr=1)
    (batch,) = next(
        next(window_batches(Joined(store), ["slots"], 3, 2, config, Run(CPU, 0, tmp_path)))
    )
    assert sorted(batch.tolist()) == [[t, t + 2, t + 4] for t in (0, 1, 100, 101, 102)]


def test_pools_fit_the_cache_and_cover_the_store(tmp_path):
    store = store_of(tmp_path / "store", "slots", {"train": [np.ones((256, 1024), np.uint8)] * 12})
    groups = [
        set(p)
        for p in islice(pools(store, store.names(), ["slots"], 1, np.random.default_rng(0)), 3)
    ]
    assert [len(group) for group in groups] == [4, 4, 4]
    assert set.union(*groups) == set(store.names())


def test_orthogonalising_keeps_directions_and_evens_out_their_sizes():
    found = orthogonalised(torch.eye(6, 3)[None] * torch.tensor([10.0, 1, -0.1]))[0]
    assert found.sign().tolist() == (torch.eye(6, 3) * torch.tensor([1, 1, -1])).tolist()
    assert found.diagonal().abs().tolist() == pytest.approx([1, 1, 1], abs=0.35)


def test_muon_fits_both_matrices_and_biases():
    layer, inputs = torch.nn.Linear(16, 16), torch.randn(64, 16)
    optimizer = Optimiser(layer, muon=True, weight_decay=0)
    for _ in range(300):
        optimizer.zero_grad()
        (layer(inputs) - inputs - 1).square().mean().backward()
        optimizer.step(0.02)
    assert torch.allclose(layer.weight, torch.eye(16), atol=0.05)
    assert torch.allclose(layer.bias, torch.ones(16), atol=0.05)


def test_without_muon_it_is_torchs_adamw():
    ours, inputs = torch.nn.Linear(16, 16), torch.randn(8, 16)
    theirs = deepcopy(ours)
    optimiser = Optimiser(ours, muon=False, weight_decay=0.1)
    reference = torch.optim.AdamW(theirs.parameters(), 0.01, weight_decay=0.1)
    for _ in range(5):
        for layer in (ours, theirs):
            layer.zero_grad()
            layer(inputs).square().mean().backward()
        optimiser.step(0.01)
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_a_gradient_scaler_unscales_and_skips_an_overflow():
    learner = Learner(Level(), TrainConfig(steps=1, batch_size=1, lr=1, clip=None), CPU)
    learner.scaler = torch.GradScaler("cpu")  # as fp16 on a GPU has
    learner.step((torch.tensor(1e36),), 0.1)
    assert learner.model.weight.item() == 0
    learner.step((torch.tensor(3.0),), 0.1)
    assert (learner.model.weight.grad.item(), learner.model.weight.item()) == pytest.approx(
        (-6, 0.1)
    )
