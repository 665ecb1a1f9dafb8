from itertools import islice, repeat

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import CPU, store_of

from worldloom.errors import WorldloomError
from worldloom.training.hardware import Hardware
from worldloom.training.layers import Transformer, TransformerConfig
from worldloom.training.loop import TrainConfig, train
from worldloom.training.muon import Muon, orthogonalised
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
    return model, train(
        model, *batches, config, hardware=hardware, seed=0, label="level", curves=folder
    )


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
    with pytest.raises(WorldloomError, match=f"level: the loss became .* {when}"):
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
    options = {"frames": 3, "frameskip": 2, "batch_size": 5, "cache_mb": 1, "seed": 0}
    (batch,) = next(window_batches(store, "train", ["slots"], **options))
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
    optimizer = Muon(layer, 0.02, 0)
    for _ in range(300):
        optimizer.zero_grad()
        (layer(inputs) - inputs - 1).square().mean().backward()
        optimizer.step()
    assert torch.allclose(layer.weight, torch.eye(16), atol=0.05)
    assert torch.allclose(layer.bias, torch.ones(16), atol=0.05)
