"""`init` in params.yaml: what the params stage refuses, and what DVC is told."""

import json
import sys
from importlib import import_module
from pathlib import Path

import pytest
from helpers import ROOT, command
from pydantic import BaseModel

from worldloom.data.store.manifests import write_manifest
from worldloom.pipeline.arms import overlaid
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.fingerprints import fingerprints
from worldloom.pipeline.params import read_yaml, validate
from worldloom.pipeline.systems import places, system_named
from worldloom.recipes.cdlam.params import CdlamParams
from worldloom.recipes.plan.params import PlanParams
from worldloom.recipes.prm.params import PrmParams
from worldloom.recipes.reason.params import ReasonParams
from worldloom.training.config import TrainConfig

SMALL = read_yaml(ROOT / "src/worldloom/pipeline/presets/small.yaml")
KINDS = {"reason": ReasonParams, "plan": PlanParams, "cdlam": CdlamParams, "prm": PrmParams}
TRANSFORMER = {"layers": 3, "width": 8, "heads": 2, "mlp_dim": 8}
SHAPE = {"history": 3, "future": 2, "frameskip": 2, "normalise": False, "residual": False}
PRETRAIN = SMALL["cdlam"]["pretrain"]


def checkpoint(path, model, config, weights=b"weights"):
    """The params stage reads no weight, so any bytes will do."""
    (folder := Path(path)).mkdir(parents=True, exist_ok=True)
    (folder / "worldloom.json").unlink(missing_ok=True)
    (folder / "model.safetensors").write_bytes(weights)
    write_manifest(folder, "checkpoint", {"model": model, "config": config})


def nested(key, value):
    first, _, rest = key.partition(".")
    return {first: nested(rest, value) if rest else value}


def edited(changes):
    params = SMALL
    for key, value in changes.items():
        params = overlaid(params, nested(key, value))
    return params


def checked(changes):
    return validate(KINDS[next(iter(changes)).partition(".")[0]], edited(changes))


@pytest.fixture(scope="module")
def slot_dim():
    return validate(ReasonParams, SMALL).layout("motion").slot_dim


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, slot_dim):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DVC_ROOT", raising=False)
    predictor = SHAPE | {"transformer": TRANSFORMER, "slot_dim": slot_dim, "mask": {"num_slots": 3}}
    for path in ("predictor", "data/reason/predictors/cjepa-0"):
        checkpoint(path, "cjepa_predictor", predictor)
    checkpoint("lam", "lam", PRETRAIN["lam"]["model"] | {"size": [64, 64], "fps": 10})
    checkpoint("game", "prm", SMALL["prm"]["model"] | {"size": [64, 64], "actions": 18})
    Path("released.ckpt").touch()
    return tmp_path


def arm(**block):
    return {"reason.arms.a": {"system": "cjepa", "predictor": "init"} | block}


def test_the_word_init_takes_the_network_and_leaves_the_rest_to_the_params():
    train = {"init": "predictor", "steps": 0}
    found = checked(arm(train=train)).arm("a")
    assert found.predictor.model_dump(include=SHAPE) == SHAPE
    assert (found.predictor.transformer.layers, found.mask.num_slots) == (3, 1)
    for given in (
        {"from": "init", "transformer": {"dropout": 0.2}},
        SHAPE
        | {
            "history": "init",
            "geometry_code": None,
            "transformer": {"from": "init", "dropout": 0.2},
        },
    ):
        changed = checked(arm(train=train, predictor=given)).arm("a").predictor
        assert changed.transformer.dropout == 0.2
        assert (changed.history, changed.transformer.width) == (3, 8)


def test_arms_inherit_the_word_and_the_path():
    own = {"predictor": {"transformer": {"dropout": 0.3}}}
    params = edited({"reason.predictor": "init", "reason.train.init": "predictor"})
    params["reason"] = params["reason"] | {"arms": {"a": {}, "b": own}}
    found = validate(ReasonParams, params)
    shapes = [found.arm(name).predictor.transformer for name in "ab"]
    assert [(shape.layers, shape.dropout) for shape in shapes] == [(3, 0), (3, 0.3)]


def starting(path, **block):
    return arm(train={"init": path}, **block)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (starting("lost"), r"reason\.arms\.a: train\.init: lost: no such folder"),
        (starting("~/predictor"), "~ is not expanded"),
        (starting("released.ckpt"), "`worldloom import released.ckpt OUT`"),
        (starting("hf://a/b/c.ckpt"), "worldloom import"),
        (starting("predictor/model.safetensors"), "Name its folder"),
        (starting("data/reason/predictors/cjepa-0"), "Copy it out"),
        (starting("."), "not a worldloom checkpoint"),
        (starting("lam"), "lam: holds a lam, and this trains a cjepa_predictor"),
        (
            starting("predictor", predictor={"from": "init", "frameskip": 1}),
            r"a: predictor\.frameskip is 1, but the checkpoint predictor has 2\. Write that",
        ),
        (starting("predictor", predictor={}), "history is 4, .* has 3, and 8 more differ"),
        (starting("predictor", encoder="state"), r"slot_dim of encoder state is \d+, but the che"),
        (arm(), "predictor is init, but no `init` checkpoint gives it"),
        ({"reason.train.steps": 0}, r"train\.steps is 0, which needs train\.init"),
        ({"reason.train.init": 3}, r"reason\.train\.init: 3 is not the path"),
        ({"prm.decoder.train.steps": 0}, r"prm\.decoder: train\.steps is 0"),
        (
            {"prm.arms.prm.train.init": "game", "prm.play.size": [32, 32]},
            r"prm\.play\.size is \[32, 32\], but the checkpoint game has \[64, 64\]",
        ),
        (
            {"cdlam.arms.cdlam.lam.train.init": "lam", "cdlam.frame_size": [32, 32]},
            r"cdlam\.lam\.train\.init: cdlam\.frame_size is \[32, 32\], but the checkpoint lam",
        ),
        (
            {"cdlam.lam.train.init": "lam", "cdlam.pretrain.lam.model.latent_dim": 8},
            r"cdlam\.pretrain\.lam\.model\.latent_dim is 8, but the checkpoint lam has 32",
        ),
        (
            {"cdlam.pretrain.lam.train.init": "lam", "cdlam.decode.max_fps": 5},
            r"frame rate.* is 5\.0, but the checkpoint lam has 10",
        ),
        (
            {"cdlam.pretrain.lam.train.init": "lam", "cdlam.decode.fit": "crop"},
            r'cdlam\.decode\.fit is "crop", but the checkpoint lam has "squeeze"',
        ),
        ({"cdlam.adapt.init": "lam"}, "holds a lam, and this trains a warping_acwm"),
    ],
)
def test_what_does_not_fit_is_refused(changes, message):
    with pytest.raises(WorldloomError, match=message):
        checked(changes)


def test_a_link_to_an_output_and_a_damaged_checkpoint_are_refused():
    Path("link").symlink_to("data/reason/predictors/cjepa-0")
    with pytest.raises(WorldloomError, match="Copy it out"):
        checked(starting("link"))
    checked(starting("predictor"))
    Path("predictor/model.safetensors").write_bytes(b"cut")
    with pytest.raises(WorldloomError, match=r"model\.safetensors: damaged"):
        checked(starting("predictor"))


def test_a_stage_that_continues_needs_no_init_for_no_steps():
    assert checked({"cdlam.lam.train.steps": 0}).arm("cdlam").lam.train.steps == 0


def train_blocks(kind, key=""):
    """The dotted keys of a settings class that hold a TrainConfig and lack a Start."""
    wired = {start.train for start in getattr(kind, "starts", ())}
    found = set()
    for name, field in kind.model_fields.items():
        for inner in (field.annotation, *getattr(field.annotation, "__args__", ())):
            if isinstance(inner, type) and issubclass(inner, TrainConfig):
                found.add(name)
            elif isinstance(inner, type) and issubclass(inner, BaseModel):
                found |= train_blocks(inner, f"{name}.")
    return {key + name for name in found - wired}


def test_every_train_block_says_what_its_init_must_hold():
    """Those left are defaults that arms inherit, train no model, or have a check of their own."""
    left = {recipe: train_blocks(kind) for recipe, kind in KINDS.items()}
    for place, choices in places().items():
        for name in choices:
            system = system_named(place, "lab:Model" if name == "own" else name)
            module, _, kind = f"worldloom.{system.entry['settings']}".partition(":")
            left[f"{place}.{name}"] = train_blocks(getattr(import_module(module), kind))
    assert {key: blocks for key, blocks in left.items() if blocks} == {
        "reason": {"reason.train"},
        "plan": {"plan.train"},
        "prm": {"prm.train"},
        "cdlam": {"cdlam.lam.train", "cdlam.acwm", "cdlam.adapt", "cdlam.cloning.train"},
        "cdlam.arms.cdlam": {"lam.train", "acwm", "adapt"},
        "plan.arms.simulator": {"train"},
        "prm.arms.prm_stable": {"adapt.refit"},
        "prm.arms.rssm": {"adapt.train"},
        "prm.arms.own": {"adapt.train"},
    }


def listing(params):
    """The fingerprints that list a checkpoint, with its hash."""
    found = {}
    for name, fingerprint in fingerprints(read_yaml(ROOT / "dvc.yaml"), params).items():
        fingerprint.script, fingerprint.modules, fingerprint.parts = None, [], []
        hashes = {key: hash for key, hash in fingerprint.hashes().items() if "(checkpoint)" in key}
        found |= {name: hashes} if hashes else {}
    return found


@pytest.mark.parametrize(
    ("key", "reached"),
    [
        ("reason.train", {"reason_arm"}),
        ("reason.encoders.motion.geometry.train", {"trainers/reason/encoders/motion"}),
        ("reason.vqa.train", {"params/reason.vqa"}),
        (
            "cdlam.pretrain.lam.train",
            {"params/cdlam.pretrain.lam", "params/cdlam.pretrain", "cdlam_arm"},
        ),
        ("cdlam.arms.cdlam.adapt", {"cdlam_arm", "params/cdlam.arms"}),
        ("prm.decoder.train", {"prm_decoder"}),
    ],
)
def test_a_checkpoint_is_in_the_fingerprints_of_what_starts_from_it(key, reached):
    recipe = key.partition(".")[0]
    found = listing(edited({f"{key}.init": "predictor"}))
    assert found.keys() == reached | {f"{recipe}_params", f"origins/{recipe}"}


def test_a_changed_checkpoint_changes_only_its_own_arms_file(project):
    """Also from a copy of the project, where an experiment runs."""
    params = edited({"prm.arms.prm.train.init": "game", "prm.arms.prm.model": "init"})
    program = (
        "import runpy, sys\n"
        "for script in sys.argv[1:]:\n"
        "    runpy.run_path(script)['main']()\n"
        "assert 'torch' not in sys.modules"
    )

    def arms(folder):
        (folder / "params.yaml").write_text(json.dumps(params))
        scripts = (ROOT / f"stages/prm/{name}.py" for name in ("params", "arm"))
        command(sys.executable, "-c", program, *scripts, cwd=folder, env={"DVC_ROOT": str(project)})
        return {file.name: file.read_text() for file in folder.glob("data/prm/arms/*")}

    before, listed = arms(project), listing(params)
    config = SMALL["prm"]["model"] | {"size": [64, 64], "actions": 18}
    checkpoint("game", "prm", config, b"other weights")
    (copy := project / "copy").mkdir()
    after = arms(copy)
    assert [name for name in before if before[name] != after[name]] == ["prm.json"]
    assert listing(params)["prm_arm"] != listed["prm_arm"]


def test_a_copy_of_the_project_has_the_same_fingerprints(project, monkeypatch):
    params = edited({"reason.train.init": "predictor"})
    here = listing(params)
    (project / "copy").mkdir()
    monkeypatch.chdir(project / "copy")
    assert not listing(params)
    monkeypatch.setenv("DVC_ROOT", str(project))
    assert listing(params) == here
