import numpy as np
import pytest
import torch
from helpers import CPU, fit_on

import worldloom
from worldloom.cdlam.acwm import Acwm, SavedAcwmConfig
from worldloom.cdlam.config import BridgeTraining, LamPretraining
from worldloom.cdlam.debiasing import Stage1Objective
from worldloom.cdlam.debiasing_config import ObjectiveConfig
from worldloom.cdlam.lam import Lam, PretrainingObjective, SavedLamConfig
from worldloom.cdlam.train_bridge import explained_variance, train_bridge
from worldloom.data.store.sequences import Joined, SequenceStore, write_sequences
from worldloom.extensions.layered.acwm import LayeredAcwm, SavedLayeredAcwmConfig
from worldloom.extensions.layered.config import LayeredLamPretraining
from worldloom.extensions.layered.lam import (
    LayeredLam,
    LayeredPretrainingObjective,
    SavedLayeredLamConfig,
)
from worldloom.extensions.layered.warping import local_flow
from worldloom.extensions.planted_bias import PlantedBias, with_planted_bias
from worldloom.extensions.warping.acwm import SavedWarpingAcwmConfig, WarpingAcwm
from worldloom.pipeline.errors import WorldloomError
from worldloom.training.config import TrainConfig
from worldloom.training.loop import Run
from worldloom.training.pixels import to_pixels

SMALL = {"layers": 1, "width": 32, "heads": 2, "mlp_dim": 64}
LAYERS = {"layers": {"moving": 1, "channels": 8, "transformer": SMALL}, "video_transformer": None}
DREAMDOJO = {"width": 32, "heads": 2, "mlp_dim": 64, "encoder_layers": 1, "decoder_layers": 1}
PAPERS = {"video_transformer": {"patch": 4, "transformer": SMALL | {"layers": 2}}}


def moving_blob(batch, frames):
    """Frames (B, T, 16, 16, 3) uint8, and the step (B, T, 2) that leaves each."""
    steps = 1.5 * torch.randn(batch, frames, 2).sign()
    centres = 7.5 + steps.cumsum(1) - steps
    grid = torch.cartesian_prod(torch.arange(16.0), torch.arange(16.0)).flip(1).view(16, 16, 2)
    blob = (-(grid - centres[:, :, None, None]).square().sum(-1) / 12).exp()
    return (30 + 200 * blob)[..., None].expand(-1, -1, -1, -1, 3).byte(), steps


def fit(model, make_batch, steps, tmp_path):
    config = TrainConfig(steps=steps, batch_size=1, lr=6e-3, optimizer="muon", validations=1)
    return fit_on(model, make_batch, config, tmp_path / "curves")


def small_lam(system):
    shape = {"latent_dim": 4, "size": (16, 16)}
    if system == "cdlam":
        return Lam(SavedLamConfig(patch=8, **DREAMDOJO, **shape))
    return LayeredLam(
        SavedLayeredLamConfig(patch=4, encoder=SMALL, decoder=LAYERS, local_flow=True, **shape)
    )


def test_local_flow_points_the_way_of_the_motion():
    frames, steps = moving_blob(8, 2)
    flow = local_flow(*to_pixels(frames).unbind(1))[:, :, 1:3, 1:3].mean((2, 3))
    torch.testing.assert_close(2 * flow, steps[:, 0], atol=0.5, rtol=0)


@pytest.mark.parametrize(("system", "steps"), [("layered", 150), ("cdlam", 300)])
def test_the_lam_learns_the_action_from_pixels(tmp_path, system, steps):
    lam = small_lam(system)
    best = fit(lam, lambda: moving_blob(16, 2)[:1], steps, tmp_path)
    frames, _ = moving_blob(64, 2)
    pixels = to_pixels(frames)
    assert best["reconstruction"] < 0.3 * (pixels[:, 1] - pixels[:, 1].mean(0)).square().mean()
    lam.save(tmp_path / "lam")
    torch.testing.assert_close(
        worldloom.load_model(tmp_path / "lam").encode(frames[0].numpy()), lam.encode(frames[0])
    )


@pytest.mark.parametrize(("prior", "scene_moves"), [(0, True), (0.6, False)])
def test_the_motion_prior_takes_the_scene_out_of_the_moving_layer(tmp_path, prior, scene_moves):
    config = LayeredLamPretraining(
        system="layered",
        model={
            "latent_dim": 4,
            "patch": 4,
            "encoder": SMALL,
            "decoder": LAYERS,
            "local_flow": True,
        },
        kl_weight=1e-6,
        motion_prior=prior,
        train={"steps": 100, "batch_size": 1, "lr": 1},
    )
    torch.manual_seed(0)
    objective = LayeredPretrainingObjective(config, {"size": (16, 16)})
    lam = objective.lam
    with torch.no_grad():
        lam.decoder.layers.cut[0].bias[-4:] += 1  # first weights that cover most of the frame
    fit(objective, lambda: moving_blob(16, 2)[:1], 100, tmp_path)
    movers = lam.decoder.layers.movers(to_pixels(moving_blob(8, 1)[0][:, 0]))
    assert (movers[..., 0, :].mean() > 0.5) == scene_moves
    assert movers[..., 5:11, 5:11].mean() > 0.5


@pytest.mark.parametrize("reconstruction", ["weighted", "regions"])
def test_stage_1_silences_still_pairs_and_groups_primitives(tmp_path, reconstruction):
    def batch():
        frames, steps = moving_blob(16, 2)
        return frames, frames[:, 1, ..., 0] > 60, (steps[:, 0, 0] > 0).long(), torch.arange(16)

    def response():
        first, second = to_pixels(batch()[0]).unbind(1)
        return lam.between(first, first).norm() / lam.between(first, second).norm()

    lam = small_lam("layered")
    config = ObjectiveConfig(
        kl_weight=1e-5,
        reconstruction=reconstruction,
        contrast_weight=0.02,
        free_bits=0.5,
        zero_weight=1,
        zero_margin=0,  # or the response settles at the margin
    )
    assert response() > 0.3
    assert fit(Stage1Objective(lam, config, 150), batch, 150, tmp_path)["contrast"] < 0.1
    assert response() < 0.06


@pytest.mark.parametrize("system", ["cdlam", "layered"])
def test_a_bias_is_planted_in_a_copy_of_either_lam(tmp_path, system):
    lam = small_lam(system).eval()
    frames = to_pixels(moving_blob(32, 2)[0])
    pair = (frames * torch.rand(len(frames), 1, 3, 1, 1)).unbind(1)
    with_planted_bias(lam, [pair], 0.5).save(tmp_path / "lam")
    planted = worldloom.load_model(tmp_path / "lam")
    assert isinstance(planted, type(lam))
    bias = planted.planted(*pair)
    assert bias.any()
    torch.testing.assert_close(planted.between(*pair), lam.between(*pair) + bias)


@pytest.mark.parametrize("grey", [False, True])
def test_the_planted_bias_has_its_strength_along_each_main_direction(grey):
    """However alike the colours are, and with nothing of the camera's motion."""
    torch.manual_seed(0)
    colours = torch.randn(4000, 1) + torch.randn(4000, 3) * (0 if grey else 0.3)
    nuisances = torch.cat([torch.randn(4000, 2), colours], 1)
    planted = PlantedBias(5)
    planted.fit(nuisances, torch.randn(4000, 5) * torch.tensor([8, 0.2, 2, 4, 0.1]), 0.5)
    spreads = (planted.nuisances(nuisances) @ planted.mixing).std(0)
    assert spreads.tolist() == pytest.approx([4, 0, 0, 0, 0] if grey else [4, 0, 1, 2, 0], abs=0.15)
    assert not planted.mixing[:2].any()


def small_acwm(system):
    shape = {"frames": 2, "latent_dropout": 0, "size": (16, 16), "latent_dim": 2}
    if system == "cdlam":
        return Acwm(SavedAcwmConfig(decoder=PAPERS, **shape))
    if system == "warping":
        weights = {"robust_scale": 0.1, "flow_weight": 0, "repaint_cost": 0.5}
        network = {"motions": 2, "flow_cell": 1, "channels": 8, "transformer": SMALL}
        return WarpingAcwm(SavedWarpingAcwmConfig(drawn_frames=1, **network, **weights, **shape))
    return LayeredAcwm(
        SavedLayeredAcwmConfig(objective="regression", decoder=LAYERS, drawn_frames=1, **shape)
    )


@pytest.mark.parametrize("system", ["layered", "cdlam", "warping"])
def test_the_world_model_learns_to_follow_its_latents(tmp_path, system):
    acwm = small_acwm(system)
    fit(acwm, lambda: moving_blob(16, 3), 250, tmp_path)
    acwm.save(tmp_path / "acwm")
    frames, steps = (part.numpy() for part in moving_blob(32, 3))

    def error(latents):
        generated = worldloom.load_model(tmp_path / "acwm").rollout(frames[:, 0], latents)
        return np.square(generated - frames[:, 1:].astype(float)).mean()

    assert error(steps[:, :2]) < 0.3 * np.square(frames[:, :1] - frames[:, 1:].astype(float)).mean()
    assert error(steps[:, :2]) < 0.2 * error(-steps[:, :2])


def test_a_rollout_is_causal_runs_past_its_window_and_checks_its_input():
    acwm, frame, latents = (
        small_acwm("layered").eval(),
        moving_blob(1, 1)[0][0, 0],
        torch.randn(5, 2),
    )
    torch.nn.init.normal_(acwm.decoder.layers.steer.weight, std=0.1)
    changed = torch.cat([latents[:3], 5 + latents[3:]])
    same = (acwm.rollout(frame, latents) == acwm.rollout(frame, changed)).all((1, 2, 3))
    assert same.tolist() == [True, True, True, False, False]
    larger = frame.numpy().repeat(2, 0).repeat(3, 1)
    assert (acwm.rollout(larger, latents) == acwm.rollout(frame, latents)).all()
    with pytest.raises(WorldloomError, match=r"frame must be uint8"):
        acwm.rollout(frame / 255, latents)
    with pytest.raises(WorldloomError, match=r"latents must be \(\.\.\., T, 2\)"):
        acwm.rollout(frame, torch.zeros(5, 3))
    with pytest.raises(WorldloomError, match=r"needs latents .* not \(4, 5, 2\) for"):
        acwm.rollout(frame, torch.zeros(4, 5, 2))


@pytest.mark.parametrize("context", [None, 2])
def test_the_bridge_learns_raw_units_and_scores_what_it_cannot_explain(tmp_path, context):
    rng = np.random.default_rng(0)
    with write_sequences(tmp_path / "data", "episodes") as writer:
        for index, split in enumerate(["train"] * 20 + ["validation", "test"] * 5):
            commands = rng.normal(size=(50, 2)) * [300, 0]
            latents = np.stack([commands[:, 0] / 100 + 7, rng.normal(size=50)], 1)
            writer.add(
                {"name": str(index), "split": split},
                commands=commands.astype("f4"),
                latents=latents.astype("f4"),
            )
    data = Joined(SequenceStore(tmp_path / "data", "episodes"))
    config = BridgeTraining(
        model={"width": 16, "cycle_weight": 3, "read_out_weight": 0.3, "context": context},
        pairs_per_video=49,
        train={"steps": 300, "batch_size": 64, "lr": 1e-2},
    )  # fmt: skip
    train_bridge(data, config, Run(CPU, 0, tmp_path / "curves")).save(tmp_path / "bridge")
    bridge = worldloom.load_model(tmp_path / "bridge")
    assert bridge([200, 0])[0].item() == pytest.approx(9, abs=0.3)
    fit = explained_variance(bridge, data)
    assert fit["bridge_r2"].mean() == pytest.approx(0.5, abs=0.1)  # one of two dimensions is noise
    assert fit["read_out_r2"].mean() > 0.9
    assert fit["action_0_r2"].tolist() == fit["read_out_r2"].tolist()  # the other never varies


def test_pretraining_transposes_a_share_of_the_pairs_and_none_in_validation():
    config = LamPretraining(
        system="cdlam", model={"latent_dim": 4, "patch": 8, **DREAMDOJO}, transposed=0.25,
        train={"steps": 4, "batch_size": 1, "lr": 1},
    )  # fmt: skip
    objective, frames = PretrainingObjective(config, {"size": (8, 8)}), torch.rand(400, 2, 8, 8, 3)

    def share():
        return (objective._transposed(frames) != frames).flatten(1).any(1).float().mean().item()

    assert share() == pytest.approx(0.25, abs=0.08)
    objective.eval()
    assert share() == 0
