import numpy as np
import pytest
import torch
from helpers import CPU, fit_on

import worldloom
from worldloom.baselines.rssm.config import RssmConfig
from worldloom.baselines.rssm.model import Rssm
from worldloom.data.store.sequences import SequenceStore, write_sequences
from worldloom.evaluation.horizons import effective_rank, health
from worldloom.evaluation.open_loop import cosine_error
from worldloom.extensions.stable_prm.config import StableArm, StablePrmConfig
from worldloom.extensions.stable_prm.model import StablePrm
from worldloom.extensions.stable_prm.training import train_stable_prm
from worldloom.pipeline.errors import WorldloomError
from worldloom.prm.config import PrmConfig
from worldloom.prm.decoder import Decoder, DecoderConfig
from worldloom.prm.model import Prm
from worldloom.prm.play import Play
from worldloom.recipes.prm.adaptation import adaptation_errors
from worldloom.training.config import TrainConfig
from worldloom.training.loop import Run

SHAPE = {
    "encoder": {"channels": [8, 8, 16, 16, 16], "stem_stride": 1},
    "size": (8, 8),
    "actions": 3,
}
REMEDIES = {
    "variance_weight": 2, "covariance_weight": 1, "inverse_weight": 0.3, "residual": True,
    "keypoints": 4,
}  # fmt: skip


def prm(**changes):
    settings = {"latent_dim": 16, "window": 6, "attention": "action_query", "stop_gradient": True}
    transformer = {"layers": 2, "width": 32, "heads": 2, "mlp_dim": 64}
    model, config = (StablePrm, StablePrmConfig) if "remedies" in changes else (Prm, PrmConfig)
    return model(config(**SHAPE | settings | changes, transformer=transformer))


def paddle(batch, steps):
    """Frames, actions and games. A bar moves left, stays or moves right, and wraps round."""
    actions = torch.randint(3, (batch, steps))
    columns = (torch.randint(8, (batch, 1)) + (actions - 1).cumsum(1) - (actions - 1)) % 8
    bars = 255 * (torch.arange(8) == columns[..., None])
    return (
        bars[:, :, None, :, None].expand(-1, -1, 8, -1, 3).byte(),
        actions,
        torch.zeros(batch, dtype=torch.long),
    )


def fit(model, make_batch, steps, tmp_path, lr=8e-3):
    config = TrainConfig(
        steps=steps, batch_size=1, lr=lr, optimizer="muon", validations=1, validation_batches=2
    )
    return fit_on(model, make_batch, config, tmp_path / "curves")


@pytest.mark.parametrize("attention", ["action_query", "self"])
@pytest.mark.parametrize("changed", [0, 1], ids=["frame", "action"])
def test_a_later_frame_or_action_leaves_earlier_outputs_unchanged(attention, changed):
    model, inputs = prm(attention=attention), list(paddle(2, 6)[:2])
    before = model(model.encoder(inputs[0]), inputs[1])
    inputs[changed] = inputs[changed].clone()
    inputs[changed][:, 3] = 1 + inputs[changed][:, 3].remainder(2) if changed else 99
    after = model(model.encoder(inputs[0]), inputs[1])
    assert torch.equal(after[:, :3], before[:, :3])
    assert not torch.allclose(after[:, 3], before[:, 3])


@pytest.mark.parametrize("attention", ["action_query", "self"])
def test_the_cached_rollout_equals_the_plain_one_past_the_window(attention):
    model, (frames, actions, _) = prm(attention=attention).eval(), paddle(2, 14)
    states = model.encode(frames[:, :1])
    for step in range(1, 15):
        states = torch.cat([states, model(states, actions[:, :step])[:, -1:]], 1)
    torch.testing.assert_close(
        model.rollout(frames[:, 0], actions), states[:, 1:], atol=1e-4, rtol=0
    )
    with pytest.raises(WorldloomError, match="whole actions from 0 to 2"):
        model.rollout(frames[:, 0], actions + 3)


@pytest.mark.parametrize("attention", ["action_query", "self"])
def test_a_rollout_with_context_goes_on_from_the_true_latents(attention):
    model, (frames, actions, _) = prm(attention=attention).eval(), paddle(2, 5)
    found = model.rollout(frames[:, :3], actions, context=3)
    assert found.shape == (2, 3, 16)
    torch.testing.assert_close(found[:, 0], model(model.encode(frames), actions)[:, 2].detach())
    with pytest.raises(WorldloomError, match="context=4"):
        model.rollout(frames[:, :3], actions, context=4)


@pytest.mark.parametrize("stop_gradient", [True, False])
def test_no_gradient_reaches_the_target(stop_gradient):
    model, latents = prm(stop_gradient=stop_gradient), torch.randn(2, 6, 16, requires_grad=True)
    model.encoder.forward = lambda frames: latents
    model.loss(*paddle(2, 6))[0].backward()
    # The last latent is only ever a target.
    assert latents.grad[:, -1].any() == (not stop_gradient)
    assert latents.grad[:, 0].any()


def test_a_constant_encoder_is_flagged_and_so_is_one_that_only_names_the_game():
    rng, model = np.random.default_rng(0), prm()
    torch.nn.init.zeros_(model.encoder.project.weight)
    assert health({"a": model.encode(paddle(1, 40)[0][0]).numpy()}).collapsed
    assert health(
        {game: rng.normal(size=8) + 0.01 * rng.normal(size=(50, 8)) for game in "ab"}
    ).collapsed
    healthy = health({game: rng.normal(size=(500, 8)) for game in "ab"})
    assert not healthy.collapsed
    assert (healthy.spread, healthy.within_game_share) == pytest.approx((1, 1), abs=0.01)
    assert effective_rank(np.diag([2.0, 2.0, 0])) == pytest.approx(2)


@pytest.mark.parametrize("attention", ["action_query", "self"])
def test_with_the_remedies_it_learns_to_follow_actions(tmp_path, attention):
    model = prm(remedies=REMEDIES, attention=attention)
    fit(model, lambda: paddle(12, 6), 200, tmp_path)
    model.save(tmp_path / "model")
    model, (frames, actions, _) = worldloom.load_model(tmp_path / "model"), paddle(50, 4)
    latents = model.encode(frames)
    error = cosine_error(model.rollout(frames[:, 0], actions[:, :3])[:, -1], latents[:, 3]).mean()
    assert error < 0.3 * cosine_error(latents[:, 0], latents[:, 3]).mean()
    assert not health({"a": latents.flatten(0, 1).numpy()}).collapsed


def test_a_refit_improves_the_open_loop_and_leaves_the_encoder(tmp_path):
    with write_sequences(tmp_path / "play", "episodes") as writer:
        writer.details.update(size=SHAPE["size"], actions=SHAPE["actions"])
        for number, (frames, actions) in enumerate(zip(*paddle(30, 24)[:2], strict=True)):
            record = {
                "name": str(number),
                "game": "a",
                "split": "train" if number else "validation",
            }
            writer.add(record, frames=frames.numpy(), actions=actions.numpy())
    play = Play.of(SequenceStore(tmp_path / "play", "episodes"))
    train = {"steps": 25, "batch_size": 12, "lr": 8e-3, "optimizer": "muon", "validations": 1}
    settings = {"model": prm().config.model_dump(exclude={"size", "actions"}), "train": train}
    run = Run(CPU, 0, tmp_path / "curves")
    plain, refitted = (
        train_stable_prm(StableArm(**settings, options=REMEDIES | {"refit": refit}), play, run)
        for refit in (None, train | {"steps": 150, "batch_size": 32})
    )
    frames, actions, _ = paddle(100, 6)
    latents = plain.encode(frames)
    torch.testing.assert_close(refitted.encode(frames), latents, atol=1e-2, rtol=0)
    before, after = (
        cosine_error(model.rollout(frames[:, 0], actions[:, :5])[:, -1], latents[:, 5]).mean()
        for model in (plain, refitted)
    )
    assert after < 0.6 * before


def test_pretraining_on_a_game_helps_with_the_same_game_under_another_name(tmp_path):
    splits = ["train"] * 24 + ["validation"], ["decoder", "validation", "test", "test"]
    with write_sequences(tmp_path / "play", "episodes") as writer:
        writer.details.update(size=SHAPE["size"], actions=SHAPE["actions"])
        for game, own in zip(("old", "new"), splits, strict=True):
            for number, split in enumerate(own):
                frames, actions, _ = paddle(1, 24)
                record = {"name": f"{game}{number}", "game": game, "split": split}
                writer.add(record, frames=frames[0].numpy(), actions=actions[0].numpy())
    play = SequenceStore(tmp_path / "play", "episodes")
    train = {"steps": 150, "batch_size": 12, "lr": 8e-3, "optimizer": "muon", "validations": 1}
    model = prm().config.model_dump(exclude={"size", "actions"})
    adapt = {"episodes": [1], "train": train | {"steps": 5, "lr": 1e-3}}
    arm = StableArm(model=model, train=train, options=REMEDIES | {"refit": None}, adapt=adapt)
    run = Run(CPU, 0, tmp_path / "curves")
    train_stable_prm(arm, Play.of(play), run).save(tmp_path / "m")
    pretrained = StablePrm.load(tmp_path / "m")
    before = pretrained.encode(frames)
    errors = adaptation_errors(pretrained, play, arm, run)
    assert set(errors.episode) == {"new2", "new3"}
    means = errors.groupby(["start", "episodes"])[["model", "shuffled", "copy"]].mean()
    assert means["copy"].tolist() == pytest.approx([1] * 3)
    assert means.model["pretrained", 1] != means.model["pretrained", 0]
    assert means.model["pretrained", 1] < 0.7 * min(1, means.model["fresh", 1])
    assert means.model["pretrained", 1] < 0.7 * means.shuffled["pretrained", 1]
    assert torch.equal(pretrained.encode(frames), before)


def test_the_rssm_learns_to_imagine_and_samples_only_in_training(tmp_path):
    # It soon draws what it sees. The dynamics come last, and need this width and this rate.
    sizes = {"deterministic_dim": 64, "stochastic_dim": 8, "channels": 16}
    model = Rssm(RssmConfig(**SHAPE, **sizes, kl_weight=0.3, free_nats=0.1, games=["a"]))
    frames, actions, _ = paddle(50, 4)
    assert not torch.equal(model.observe(frames, actions), model.observe(frames, actions))
    fit(model, lambda: paddle(24, 4), 400, tmp_path, lr=1.6e-2)
    assert torch.equal(model.observe(frames, actions), model.observe(frames, actions))
    drawn = model.pixel_decoder(
        model.imagine(model.observe(frames, actions)[:, 0], actions[:, :2])[:, -1]
    )
    assert (drawn.mean((1, 3)).argmax(1) == frames[:, 2, 0, :, 0].argmax(1)).float().mean() > 0.8


def test_the_decoder_learns_to_draw_a_latent(tmp_path):
    def batch():
        frames, _, games = paddle(32, 1)
        return frames[:, 0, 0, :, 0] / 255, games, frames[:, 0]

    decoder = Decoder(DecoderConfig(channels=16, latent_dim=8, size=(8, 8), games=["a"]))
    fit(decoder, batch, 300, tmp_path)
    latents, _, frames = batch()
    assert np.abs(decoder.decode(latents, "a") - frames.numpy().astype(int)).mean() < 8


def test_gradients_in_bf16_stay_sound_where_a_stage_is_one_pixel_wide():
    model = prm(size=(32, 32), encoder={"channels": [32, 32, 48, 64, 96], "stem_stride": 4})
    for _ in range(3):
        with torch.autocast("cpu", torch.bfloat16):
            model.encoder(torch.randint(256, (128, 32, 32, 3))).mean().backward()
    assert all(weight.grad.abs().max() < 100 for weight in model.encoder.parameters())


@pytest.mark.parametrize(
    "change", [{"activation": "relu"}, {"attention_norm": False}, {"final_norm": False}]
)
def test_each_setting_of_its_transformer_changes_what_it_computes(change):
    usual = prm()
    transformer = usual.config.transformer.model_copy(update=change)
    other = Prm(usual.config.model_copy(update={"transformer": transformer}))
    other.load_state_dict(usual.state_dict(), strict=False)
    given = torch.randn(2, 3, 16), torch.zeros(2, 3, dtype=torch.long)
    assert not torch.allclose(other(*given), usual(*given), atol=1e-4)
