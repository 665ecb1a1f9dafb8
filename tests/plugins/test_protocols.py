"""A user's class is trained, saved and loaded like a built-in one, or refused with the cause."""

import json
import runpy

import numpy as np
import pytest
import torch
from helpers import CPU, ROOT, store_of
from plugins import systems

import worldloom
from worldloom.cjepa.training import train_predictor
from worldloom.data.store.manifests import write_manifest
from worldloom.data.store.sequences import SequenceStore, write_sequences
from worldloom.encoders.base import Fitting
from worldloom.pipeline.arms import overlaid
from worldloom.pipeline.params import read_yaml, validate
from worldloom.pipeline.systems import system_named
from worldloom.recipes.cdlam.params import CdlamParams
from worldloom.recipes.own_predictors import OwnActionConfig, OwnActionPredictor
from worldloom.recipes.plan.params import PlanParams
from worldloom.recipes.prm.params import PrmParams
from worldloom.recipes.reason.params import ReasonParams
from worldloom.training.loop import Run

SMALL = read_yaml(ROOT / "src/worldloom/pipeline/presets/small.yaml")
RECIPES = {"reason": ReasonParams, "plan": PlanParams, "cdlam": CdlamParams, "prm": PrmParams}


def checked(place, block):
    recipe, kind = place.split(".")
    return validate(RECIPES[recipe], overlaid(SMALL, {recipe: {kind: {"mine": block}}}))


@pytest.mark.parametrize(
    ("place", "name", "message"),
    [
        ("reason.arms", "Missing", "cannot be imported: AttributeError"),
        ("reason.arms", "torch", "is a module, and not a class"),
        ("reason.arms", "NoModule", "is not a torch.nn.Module. A predictor is"),
        ("reason.arms", "OneFrame", r"gives \(3, 7, 24\) float32 .* and not \(3, 4, 7, 24\)"),
        ("reason.arms", "Raises", r"fails in forward.*RuntimeError.*\(systems.py, line \d+\)"),
        ("reason.arms", "LossByRow", r"gives \(3,\) float32 as its loss"),
        ("reason.arms", "Detached", "fails in its loss.*does not require grad"),
        ("reason.arms", "ThreeOutputs", r"fails in forward\(history\).*missing.*proprio"),
        ("plan.arms", "ThreeOutputs", "not slots and proprioception. An action predictor is"),
        ("plan.encoders", "Flat", "has no method encode. An encoder is"),
        ("reason.encoders", "Pooled", r"gives \(5, 3\) float64 for frames \(5, 112, 112, 3\)"),
        ("reason.encoders", "SoftMasks", r"segments slots .* as \(5, 4, 112, 112\) float64"),
        ("cdlam.arms", "Quarters", "has no method rollout"),
        ("cdlam.arms", "FloatFrames", r"float64, and not \(12, 64, 64, 3\) uint8"),
        ("prm.arms", "Flat", "has no method encode. A game model is"),
    ],
)
def test_a_broken_protocol_is_refused_with_what_was_expected(place, name, message):
    with pytest.raises(worldloom.WorldloomError, match=message):
        checked(place, {"system": f"plugins.systems:{name}"})


def test_an_unknown_option_or_key_is_named():
    flat = {"system": "plugins.systems:Flat"}
    assert not hasattr(checked("reason.arms", flat | {"options": {"slots": 7}}).arm("mine"), "mask")
    with pytest.raises(worldloom.WorldloomError, match="unexpected keyword argument 'slot'"):
        checked("reason.arms", flat | {"options": {"slot": 7}})
    with pytest.raises(worldloom.WorldloomError, match=r"unknown key reason\.arms\.mine\.slots"):
        checked("reason.arms", flat | {"slots": 7})


def test_the_examples_meet_the_public_protocols():
    for file, name, protocol in (
        ("my_predictor", "MyPredictor", worldloom.Predictor),
        ("my_action_predictor", "MyActionPredictor", worldloom.ActionPredictor),
        ("my_encoder", "MyEncoder", worldloom.Encoder),
        ("my_game_model", "MyGameModel", worldloom.GameModel),
        ("my_lam", "MyLam", worldloom.LatentActionModel),
        ("my_world_model", "MyWorldModel", worldloom.VideoWorldModel),
    ):
        assert issubclass(runpy.run_path(ROOT / f"examples/{file}.py")[name], protocol)
    assert not issubclass(systems.Flat, worldloom.Encoder)


def gliding(count):
    """Slots (count, 8, 3, 2) at constant velocities, far from standard."""
    start, velocity = np.random.default_rng(count).standard_normal((2, count, 1, 3, 2), np.float32)
    return 100 + 40 * start + 20 * velocity * np.arange(8, dtype=np.float32)[:, None, None]


def trained(tmp_path, name):
    block = {
        "encoder": "any",
        "predictor": {"history": 2, "future": 2, "frameskip": 1, "normalise": True},
        "train": {"steps": 600, "batch_size": 32, "lr": 0.15, "validations": 1, "clip": None},
    }
    arm = system_named("reason.arms", f"plugins.systems:{name}").settings(block)
    slots = store_of(tmp_path / "slots", "slots", {"train": gliding(60), "validation": gliding(9)})
    train_predictor(arm, slots, Run(CPU, 0, tmp_path / "curves")).save(tmp_path / "model")
    return worldloom.load_model(tmp_path / "model", system=getattr(systems, name))


@pytest.mark.parametrize(("name", "tolerance"), [("Flat", 8), ("ConstantVelocity", 1e-3)])
def test_a_predictor_is_trained_and_rolls_out_in_the_slots_own_units(tmp_path, name, tolerance):
    """Copying would be 32 off."""
    model, videos = trained(tmp_path, name), gliding(20)
    assert np.abs(model.rollout(videos[:, :4], 3).numpy() - videos[:, 4:7]).mean() < tolerance
    assert model.rollout(videos[:, :4, :2], 3).shape == (20, 3, 2, 2)  # with an object taken out


class SlotsAlone(torch.nn.Module):
    def __init__(self, slot_dim, action_dim, proprio_dim, history):
        super().__init__()

    def forward(self, slots, proprio, actions):
        return slots[:, -1:] + 1


def test_an_action_predictor_may_leave_proprioception_as_it_is():
    shape = {"history": 2, "frameskip": 1, "slot_dim": 3, "num_slots": 1, "normalise": False}
    shape |= {"egocentric": False, "single_frame_share": 0, "scale_floor": 0}
    shape["controls"] = {"action_dim": 2, "proprio_dim": 4}
    config = OwnActionConfig(**shape, system="tests:SlotsAlone", options={})
    proprio = torch.randn(5, 2, 4)
    found = OwnActionPredictor.build(config, SlotsAlone)(
        torch.ones(5, 2, 1, 3), proprio, torch.ones(5, 2, 2)
    )
    torch.testing.assert_close(found, (torch.full((5, 1, 1, 3), 2.0), proprio[:, -1:]))


def test_a_predictors_own_loss_is_what_trains(tmp_path):
    assert trained(tmp_path, "PulledToSeven").module.weight.item() == pytest.approx(7, abs=0.1)
    assert "\t4" in (tmp_path / "curves/plots/metrics/train/frames.tsv").read_text()


def test_a_checkpoint_imports_nothing_and_needs_the_right_class(tmp_path, monkeypatch):
    trained(tmp_path, "Flat")
    (tmp_path / "planted.py").write_text("raise SystemExit('imported')")
    manifest = json.loads((tmp_path / "model/worldloom.json").read_text())
    manifest["details"]["config"]["system"] = "planted:Flat"
    (tmp_path / "model/worldloom.json").unlink()
    write_manifest(tmp_path / "model", "checkpoint", manifest["details"])
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(worldloom.WorldloomError, match=r"planted:Flat\. Import it.*system=Flat"):
        worldloom.load_model(tmp_path / "model")
    with pytest.raises(worldloom.WorldloomError, match="weights do not fit the class"):
        worldloom.load_model(tmp_path / "model", system=systems.PulledToSeven)


def fitted(tmp_path, name):
    videos = np.random.default_rng(0).integers(256, size=(3, 6, 8, 8, 3), dtype=np.uint8)
    with write_sequences(tmp_path / "episodes", "episodes") as writer:
        for split, video in zip(("train", "validation", "test"), videos, strict=True):
            writer.add({"name": split, "split": split}, frames=video)
    system = system_named("reason.encoders", f"plugins.systems:{name}")
    job = Fitting(SequenceStore(tmp_path / "episodes", "episodes"), tmp_path, CPU, 0, tmp_path)
    return system.make(system.settings({}), job), videos[2]


def test_an_encoder_fits_training_videos_only_and_its_checkpoint_keeps_all_it_learned(tmp_path):
    encoder, video = fitted(tmp_path, "Learned")
    encoder.save(tmp_path / "model")
    loaded = worldloom.load_model(tmp_path / "model", system=systems.Learned)
    assert loaded.module.names == ("train",)
    assert torch.equal(loaded.encode(video), encoder.encode(video))
    assert loaded.fingerprint() == encoder.fingerprint()


def test_an_encoder_whose_fit_would_be_lost_is_refused(tmp_path):
    with pytest.raises(worldloom.WorldloomError, match="Keep what fit learns in those"):
        fitted(tmp_path, "Forgetful")
