"""Each fast path gives the answer of the plain one that `make bench` times it against."""

import numpy as np
import plain
import pytest
import torch
import transformers
from helpers import CPU, ROOT, sliding_patch

from worldloom.cjepa.action_model import ActionCjepa
from worldloom.cjepa.config import ActionCjepaConfig, CjepaConfig
from worldloom.cjepa.model import Cjepa
from worldloom.data.store.sequences import SequenceStore, write_sequences
from worldloom.encoders.extraction import extract_slots
from worldloom.encoders.videosaur import SlotEncoder, SlotEncoderConfig
from worldloom.evaluation.fdce.foreground import foreground_masks
from worldloom.evaluation.fdce.masks import overlap
from worldloom.evaluation.fdce.sam2_config import SegmenterConfig
from worldloom.evaluation.fdce.segmenter import Segmenter
from worldloom.pipeline.params import read_yaml
from worldloom.planning import controller
from worldloom.planning.config import RELEASE_PLANNER, CemConfig
from worldloom.planning.solvers import Cem
from worldloom.training.config import TrainConfig
from worldloom.training.hardware import Hardware
from worldloom.training.learner import Learner

SMALL = read_yaml(ROOT / "src/worldloom/pipeline/presets/small.yaml")
SHAPE = {"slot_dim": 8, "mask": {"num_slots": 1}, "residual": False}
precisions = pytest.mark.parametrize(
    ("hardware", "tolerance"), [(CPU, 1e-4), (Hardware(device="cpu", precision="bf16"), 0.03)]
)


def relative_error(found, true):
    return ((found - true).norm() / true.norm()).item()


@precisions
@pytest.mark.parametrize(
    "planner", [SMALL["plan"]["planner"], RELEASE_PLANNER], ids=["ours", "theirs"]
)
def test_the_costs_of_plans(hardware, tolerance, planner, monkeypatch):
    monkeypatch.setattr(controller, "CPU_VALUES", 10_000)  # several chunks
    settings = SMALL["plan"]["predictor"] | SHAPE | {"egocentric": False, "encoder_id": ""}
    ours = ActionCjepa(ActionCjepaConfig(**settings)).eval().requires_grad_(False)
    config, (now, goal) = (
        controller.PlannerConfig(**planner),
        torch.randn(2, 1, 4, 8).numpy(),
    )
    plans, felt = torch.randn(1, 50, 5, 1, 2), np.zeros((1, 4))

    @torch.inference_mode()
    def costs(kind, model):
        made = kind(model, torch.from_numpy, "", config, goal, felt, 0)
        made.observe(now, felt)
        return made.objective()(plans, torch.arange(1))

    true = costs(plain.ReleaseController, plain.as_released(ours))
    with hardware.autocast():
        assert relative_error(costs(controller.Controller, ours), true) < tolerance


def test_a_short_search_that_goes_on_from_its_last_plan_finds_the_long_ones():
    short, targets = CemConfig(**SMALL["plan"]["planner"]["cem"]), 15 * torch.randn(8, 5, 2)
    long = plain.ColdStart(short.model_copy(update={"samples": 300, "elites": 30, "rounds": 30}))
    found, generator = torch.zeros_like(targets), torch.Generator().manual_seed(0)

    def objective(plans, active):
        return (plans - targets[active, None]).square().sum((2, 3))

    true = long.solve(objective, found, generator)[0]
    for _ in range(5):
        found = Cem(short).solve(objective, found, generator)[0]
    assert relative_error(found, true) < 0.25


@precisions
def test_a_training_steps_gradient(hardware, tolerance):
    published = SMALL["reason"]["predictor"] | {"geometry_code": None}
    ours, batch = (
        Cjepa(CjepaConfig(**published | SHAPE)),
        torch.randn(4, 8, 3, 8),
    )
    released = plain.as_released(ours)
    torch.manual_seed(0)
    released.loss(batch)[0].backward()
    torch.manual_seed(0)
    Learner(ours, TrainConfig(steps=1, batch_size=4, lr=1, clip=None), hardware).step((batch,), 0)
    assert relative_error(ours.embed.weight.grad, released.embed.weight.grad) < tolerance


@precisions
def test_slots(tmp_path, hardware, tolerance):
    shape = transformers.Dinov2Config(hidden_size=16, num_hidden_layers=2, num_attention_heads=2)
    transformers.Dinov2Model(shape).save_pretrained(tmp_path)
    backbone = {"model": str(tmp_path), "image_size": 56, "blocks": 2}
    # Dropping and relinking slots are choices, which rounding can tip.
    model = SMALL["reason"]["encoders"]["motion"]["model"] | {
        "drop_duplicates": None,
        "relink_cosine": None,
    }
    encoder = SlotEncoder(
        SlotEncoderConfig(
            features={"backbone": backbone, "backbone_width": 16, "coherent_axes": 8}, model=model
        )
    )
    videos = np.random.default_rng(0).integers(256, size=(3, 3, 56, 56, 3), dtype=np.uint8)
    with write_sequences(tmp_path / "videos", "episodes") as writer:
        for name, video in zip("abc", videos, strict=True):
            writer.add({"name": name, "split": "train", "fps": 1}, frames=video)
    extract_slots(
        encoder, SequenceStore(tmp_path / "videos", "episodes"), tmp_path / "slots", hardware
    )
    found = np.stack(list(SequenceStore(tmp_path / "slots", "slots").read_many("abc", "slots")))
    true = torch.stack([plain.slots_of(encoder, video) for video in videos])
    assert relative_error(torch.from_numpy(found), true) < tolerance


def test_masks_between_keyframes():
    frames, settings = sliding_patch(np.arange(9)[:, None] * [3, 1]), SMALL["cdlam"]["masks"]
    segmenter = Segmenter(SegmenterConfig(sam=settings["sam"]), CPU)
    found = np.concatenate(list(foreground_masks(frames, segmenter, settings["keyframe_every"])))
    whole = Segmenter(SegmenterConfig(sam={"image_size": 1024}), CPU)
    true = plain.masks_of_every_frame(frames, whole, [7])
    assert true.any()
    assert overlap(found[7], true[0]) > 0.85
