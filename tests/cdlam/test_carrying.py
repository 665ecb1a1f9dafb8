"""Grasps and releases: reading them, rendering them, and scoring the object."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import fit_on

from worldloom.data.worlds.tabletop.dataset import random_colours
from worldloom.data.worlds.tabletop.rendering import Nuisance, render
from worldloom.data.worlds.tabletop.skills import Script
from worldloom.evaluation.latent_actions.clips import part_error, part_tracks, still_error
from worldloom.extensions.layered.acwm import LayeredAcwm, SavedLayeredAcwmConfig, pixel_error
from worldloom.extensions.layered.config import LayersConfig
from worldloom.extensions.layered.decoder import carried_motions
from worldloom.extensions.layered.holding import Holding, holding_steps
from worldloom.extensions.layered.lam import LayeredLam, SavedLayeredLamConfig
from worldloom.training.config import TrainConfig
from worldloom.training.pixels import filled, to_pixels

SMALL = {"layers": 1, "width": 32, "heads": 2, "mlp_dim": 64}
LAYERS = {"moving": 1, "channels": 8, "transformer": SMALL, "inpaint": True, "sparsity": 2e-4}
DECODER = {"layers": LAYERS, "video_transformer": None}


@pytest.mark.parametrize(
    ("at_first", "changes", "holding"),
    [
        (0, [0, 1, 0, -1, 0], [0, 0, 1, 1, 0]),
        (0, [0.55, 0.55, 0.02, -0.55, -0.55, 0], [0, 0, 1, 1, 1, 0]),
        (0, [0.55, 0, 0], [0, 1, 1]),  # it starts halfway through a grasp
        (1, [0.1, -0.2, -0.1, -0.2], [1, 1, 1, 1]),
    ],
)
def test_a_grasp_or_release_counts_once_it_has_finished(at_first, changes, holding):
    found = holding_steps(torch.tensor([at_first]).bool(), torch.tensor([changes]).float())
    assert found[0].tolist() == holding


def test_each_hold_has_its_own_approach_and_carry():
    holding = torch.tensor([[1, 0, 0, 1, 1, 0]]).bool()
    body = torch.tensor([1.0, 2, 4, 8, 16, 32]).view(1, 6, 1, 1)
    begun, before, during = carried_motions(holding, body, 3)
    assert begun[0].sum(0).tolist() == [6, 3, 0]
    assert before[0, -1].flatten().tolist() == [0, 7, 63]
    assert during[0, -1].flatten().tolist() == [1, 24, 0]


def test_the_robust_error_by_hand():
    true = torch.zeros(1, 1, 3, 2, 2)
    assert pixel_error(true + 0.4, true, None).item() == pytest.approx(0.16)
    assert pixel_error(true + 0.4, true, 0.3).item() == pytest.approx(2 * 0.3 * (0.5 - 0.3))


def test_a_hole_is_filled_from_its_surroundings():
    image = torch.full((1, 3, 24, 40), 0.25)
    known = torch.ones(1, 1, 24, 40)
    image[..., 8:16, 8:20], known[..., 8:16, 8:20] = 1, 0
    torch.testing.assert_close(filled(image, known), torch.full_like(image, 0.25))


def scene(hand, block):
    """A white hand, and above its place a red block, by their columns in 16 x 32 pixels."""
    frame = torch.full((16, 32, 3), 90, dtype=torch.uint8)
    frame[:3, torch.arange(32) % 8 < 4] = 200  # or moving the whole background would do
    frame[8:, hand : hand + 4] = 240
    frame[4:8, block : block + 4] = torch.tensor([220, 30, 30])
    return frame


def true_movers(pixels):
    """The hand, and the block if it is on the hand."""
    hand = pixels[:, 1:2] > 0.9
    block = pixels[:, 1:2] < 0.2
    held = (hand.any(2) == block.any(2)).all(2)[..., None, None]
    return (hand | block & held).float()


def fitted_holding(monkeypatch):
    holding = Holding(LayersConfig(**LAYERS), (16, 32))
    monkeypatch.setattr(holding.layers, "movers", true_movers)
    seen = torch.stack([scene(hand, block) for hand in (4, 12, 20) for block in (4, 12, 20, 26)])
    holding.fit(holding.layers, [to_pixels(seen)])
    return holding


def test_the_last_latent_is_a_grasp_or_a_release(monkeypatch):
    config = SavedLayeredLamConfig(
        latent_dim=4, patch=4, local_flow=True, encoder=SMALL, decoder=DECODER, size=(16, 32),
        holding=True,
    )  # fmt: skip
    lam = LayeredLam(config)
    lam.holding = fitted_holding(monkeypatch)
    frames = torch.stack([scene(*at) for at in ((4, 12), (12, 12), (16, 16), (22, 16), (22, 16))])
    assert lam.encode(frames)[:, -1].tolist() == pytest.approx([1, 0, -1, 0], abs=0.01)
    pixels = to_pixels(frames)
    assert lam.between(pixels[[1, 3]], pixels[[3, 2]])[:, -1].tolist() == pytest.approx([-1, 1])


def handlings(count):
    """The hand goes to the block, carries it, and leaves it: frames (n, 4, ...) and latents."""
    videos, latents = [], []
    for _ in range(count):
        steps = np.random.choice([-2, -1, 1, 2], 3)
        hands = np.random.randint(8, 20) + np.r_[0, steps.cumsum()]
        videos.append(
            torch.stack([scene(*at) for at in zip(hands, hands[[1, 1, 2, 2]], strict=True)])
        )
        latents.append(np.c_[[*steps, 0], [1, -1, 0, 0]])
    return torch.stack(videos), torch.tensor(np.array(latents)).float()


@pytest.mark.parametrize("carried", [0, 1])
def test_only_a_carried_layer_learns_to_take_and_leave_the_block(tmp_path, monkeypatch, carried):
    np.random.seed(0)
    torch.manual_seed(0)
    config = SavedLayeredAcwmConfig(
        frames=3, objective="regression", decoder=DECODER, drawn_frames=None, latent_dropout=0,
        size=(16, 32), latent_dim=2, holding=LAYERS, carried=carried,
    )  # fmt: skip
    acwm = LayeredAcwm(config)
    acwm.holding = acwm.holding and fitted_holding(monkeypatch)
    train = TrainConfig(steps=250, batch_size=1, lr=5e-3, optimizer="muon", validations=1)
    fit_on(acwm, lambda: handlings(8), train, tmp_path)
    frames, latents = (part.numpy() for part in handlings(32))
    generated = acwm.rollout(frames[:, 0], latents[:, :3])

    def error(video):
        return np.abs(video[:, -1, 4:8] - frames[:, -1, 4:8].astype(float)).mean()

    assert (error(generated) < 0.3 * error(frames[:, :1])) == bool(carried)


@pytest.mark.parametrize("seed", range(3))
def test_the_objects_error_tells_a_carried_block_from_one_left_behind(seed):
    script = Script(np.random.default_rng(seed))
    script.take("block")
    start = len(script.steps) - 1
    script.perform("stack_unstack")
    steps = script.steps[start : start + 13]

    def rendered(steps):
        rng = np.random.default_rng(seed)
        nuisance = Nuisance(shake=0, lighting=1, distractor=1, texture=1)
        return render(steps, "robot", random_colours(rng)[1], nuisance, 64, rng)

    truth = rendered(steps)
    left = rendered([replace(step, poses=steps[0].poses) for step in steps])
    tracks = part_tracks(truth.parts)
    still = still_error(tracks["object"])
    assert part_error("object", truth.frames, tracks["object"]) < 0.2 * still
    assert part_error("object", left.frames, tracks["object"]) > 0.8 * still
    assert part_error("body", left.frames, tracks["body"]) < 0.2 * still_error(tracks["body"])
