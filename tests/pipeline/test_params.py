import pytest
import torch
from helpers import ROOT, command

from worldloom.cjepa.aloe import Aloe, SavedAloeConfig
from worldloom.cjepa.train_predictor import new_predictor
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import overlaid, read_yaml, validate
from worldloom.pipeline.presets import apply_preset, preset_names, write_preset
from worldloom.recipes.cdlam.params import CdlamParams
from worldloom.recipes.plan.params import PlanParams
from worldloom.recipes.prm.params import PrmParams
from worldloom.recipes.reason.params import ReasonParams
from worldloom.slots.videosaur.model import VideoSaur

SMALL = "src/worldloom/pipeline/presets/small.yaml"


def params_of(folder, preset):
    write_preset(folder / "params.yaml", preset)
    return validate(ReasonParams, read_yaml(folder / "params.yaml"))


def test_the_committed_params_are_the_small_preset():
    committed = command("git", "show", ":params.yaml", cwd=ROOT, check=False)
    if committed.returncode:
        pytest.skip("not a Git checkout")
    assert committed.stdout == (ROOT / SMALL).read_text()


@pytest.mark.parametrize("preset", preset_names())
def test_every_preset_is_valid(tmp_path, preset):
    assert params_of(tmp_path, preset).preset == preset
    for recipe in (PlanParams, CdlamParams, PrmParams):
        assert validate(recipe, read_yaml(tmp_path / "params.yaml")).preset == preset


def test_the_paper_preset_builds_and_steps(tmp_path):
    params = params_of(tmp_path, "paper")
    arm, encoder = params.arm("cjepa"), params.reason.encoders["videosaur"]
    aloe = Aloe(
        SavedAloeConfig(
            **params.reason.vqa.model.model_dump(), num_slots=7, slot_dim=128, sees_video=True,
            words=["why"], answers=["yes", "no"], question_length=20, choice_length=12,
        )
    )  # fmt: skip
    text = torch.from_numpy(aloe.encode("why")).expand(2, -1, -1)
    for model, batch in (
        (
            VideoSaur(encoder.model, 14, 384),
            [torch.randn(1, 6, 196, 384), torch.rand(1, 6, 196, 196)],
        ),
        (new_predictor(arm, 128), [torch.randn(1, 16, 7, 128)]),
        (
            aloe,
            [torch.randn(2, 25, 7, 128), text, torch.tensor([True, False]), torch.tensor([1, 0])],
        ),
    ):
        optimizer = torch.optim.SGD(model.eval().parameters(), 1e-3)
        losses = []
        for _ in range(2):
            torch.manual_seed(0)
            losses.append(model.loss(*batch)[0])
            losses[-1].backward()
            optimizer.step()
        assert losses[1] < losses[0]
        assert all(weight.grad is not None for weight in model.parameters())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mask": {"num_slot": 2}}, "unknown key mask.num_slot"),
        ({"sed": 1}, "unknown key sed"),
        (
            {"reason": {"arms": {"a": {"mask": {"stratgy": 1}}}}},
            "unknown key reason.arms.a.mask.stratgy",
        ),
        ({"reason": {"arms": {"a; rm": {}}}}, "reason.arms.a; rm"),
        ({"mask": {"num_slots": 7}}, "mask.num_slots is 7 for arm cjepa, and must be below the 7"),
        ({"mask": {"strategy": "random"}}, "mask.strategy is 'random'"),
        ({"reason": {"train": {"lr": -1}}}, "reason.train.lr is -1"),
        ({"reason": {"arms": {"a": {"image_loss": {"weight": 1}}}}}, "image_loss needs SAVi"),
        (
            {"reason": {"encoders": {"videosaur": {"model": {"slots": 1}}}}},
            "unknown key reason.encoders.videosaur.model.slots",
        ),
        (
            {"reason": {"encoders": {"videosaur": {"geometry": None}}}},
            "the slots of encoder videosaur have no geometry",
        ),
        ({"reason": {"vqa": {"model": {"frames": 40}}}}, "a multiple of tracks.frames"),
        ({"processes": 0}, "processes is 0"),
        ({"reason": {"encoder": "savi"}}, "encoder savi is not in reason.encoders"),
        ({"reason": {"predictor": {"history": 30}}}, "raise reason.decode.min_frames"),
    ],
)
def test_a_bad_key_or_value_is_named(change, message):
    with pytest.raises(WorldloomError, match=message):
        validate(ReasonParams, overlaid(read_yaml(ROOT / SMALL), change))


def test_an_arms_override_wins():
    params = validate(ReasonParams, overlaid(read_yaml(ROOT / SMALL), {"mask": {"num_slots": 3}}))
    assert [params.arm(name).mask.num_slots for name in ("cjepa", "oc_jepa")] == [3, 0]


def test_an_exponent_without_a_point_is_a_number(tmp_path):
    (tmp_path / "params.yaml").write_text("lr: 1e-5")
    assert read_yaml(tmp_path / "params.yaml") == {"lr": 0.00001}


def test_a_preset_keeps_sources_and_comments_and_can_be_undone(tmp_path):
    mine = (
        (ROOT / SMALL).read_text().replace("source: data/reason/world", "source: /my/videos/clips0")
    )
    (tmp_path / "params.yaml").write_text(mine)
    assert "mask.num_slots: 1 -> 4" in command("worldloom", "preset", "paper", cwd=tmp_path).stdout
    assert read_yaml(tmp_path / "params.yaml")["reason"]["source"] == "/my/videos/clips0"
    command("worldloom", "preset", "small", cwd=tmp_path)
    assert (tmp_path / "params.yaml").read_text() == mine
    assert (
        "no preset named tiny"
        in command("worldloom", "preset", "tiny", cwd=tmp_path, check=False).stdout
    )


def test_a_preset_that_fills_an_empty_block_lists_only_the_new_keys(tmp_path):
    write_preset(tmp_path / "params.yaml", "small")
    changes = apply_preset(tmp_path / "params.yaml", "study-prm")
    assert [line for line in changes if line.startswith("studies")] == [
        "studies.prm: (unset) -> prm"
    ]


def test_plan_refuses_an_encoder_that_needs_whole_videos():
    params = read_yaml(ROOT / SMALL)
    refined = {"encoders": {"refined": params["reason"]["encoders"]["videosaur"]}}
    with pytest.raises(WorldloomError, match="encoder refined tracks objects through whole"):
        validate(PlanParams, overlaid(params, {"plan": refined | {"encoder": "refined"}}))
