"""Every model at toy size, with the calls that stages and users make on it. All data is made up."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from worldloom.baselines.rssm.model import Rssm
from worldloom.cdlam.acwm import BaseAcwm
from worldloom.cdlam.bridge import Bridge
from worldloom.cdlam.debiasing import Stage1Objective
from worldloom.cdlam.lam import PretrainingObjective
from worldloom.encoders.base import SavedEncoder
from worldloom.encoders.colours import ColourSlots
from worldloom.encoders.config import ColourSlotsConfig
from worldloom.encoders.patches import PatchTokens, SavedPatchTokensConfig
from worldloom.encoders.sam2.encoder import Sam2Objects, SavedSam2ObjectsConfig
from worldloom.encoders.videosaur import SlotEncoder, SlotEncoderConfig
from worldloom.evaluation.fdce.sam2_config import Prompt, Sam2Config
from worldloom.extensions.motion.encoder import (
    PoseSlots,
    PoseSlotsConfig,
    RefinedSlots,
    RefinedSlotsConfig,
)
from worldloom.extensions.reasoner.parser import ProgramParser
from worldloom.extensions.reasoner.probes import SceneProbes
from worldloom.pipeline import presets
from worldloom.pipeline.arms import overlaid
from worldloom.pipeline.params import read_yaml
from worldloom.planning.config import RELEASE_PLANNER, PlannerConfig
from worldloom.planning.controller import Controller
from worldloom.predictors.actions import ActionModel
from worldloom.predictors.base import SlotPredictor
from worldloom.prm.decoder import Decoder
from worldloom.prm.model import Prm
from worldloom.recipes.checking.jobs import Training
from worldloom.recipes.checking.workloads import RECIPES, workload_of
from worldloom.vqa.aloe import Aloe

DINO, DINO_WIDTH = "facebook/dinov2-small", 384
DINO_WITH_REGISTERS = "facebook/dinov2-with-registers-small"
# One training for each kind of loss.
TRAININGS = [
    "reason/encoder motion", "reason/encoder motion, masks", "reason/encoder savi",
    "reason/encoder videosaur",
    "reason/cjepa", "reason/independent", "reason/relational", "reason/tubes", "reason/ocvp_seq",
    "reason/slotformer_savi",
    "reason/on motion, probes", "reason/on motion, parser", "aloe/on motion, ALOE",
    "plan/cjepa", "plan/oc_jepa", "plan/released", "plan/oc_dino_wm",
    "cdlam/pretrained LAM", "cdlam/pretrained ACWM", "cdlam/cdlam, Stage 1", "cdlam/cdlam, bridge",
    "cdlam/layered, pretrained LAM", "cdlam/layered, Stage 1", "cdlam/layered, Stage 2",
    "cdlam/release, Stage 1", "cdlam/release, Stage 2", "cdlam/published, Stage 2",
    "cdlam/cloned policy",
    "prm/prm", "prm/prm_stable", "prm/prm_stable, refit", "prm/prm_stable, decoder", "prm/rssm",
]  # fmt: skip
TRANSFORMER = {"layers": 1, "width": 16, "heads": 2, "mlp_dim": 16}
DECODER = {"video_transformer": {"patch": 8, "transformer": TRANSFORMER}}
AUTHORS_VIDEOSAUR = {
    "mixer_blocks": 1, "clustering_start": False, "drop_duplicates": None, "relink_cosine": None,
}  # fmt: skip
AUTHORS_PREDICTOR = {
    "conditioning": "slots", "egocentric": False, "single_frame_share": 0, "normalise": False,
    "residual": False, "history": 3, "transformer": {"attention_norm": False},
}  # fmt: skip
COLOURS = np.array([[128, 128, 128], [230, 40, 40], [40, 40, 230]], np.uint8)
Outputs = Iterator[tuple[str, Any]]


@dataclass(frozen=True)
class Choice:
    """An output that passed a threshold or a ranking, which 16 bits may rightly tip over."""

    values: Any


@dataclass(frozen=True)
class Case:
    """A model that `make` builds on the CPU. A frozen one has no `training`."""

    make: Callable[[], nn.Module]
    training: Training | None = None


def write_backbones(folder: Path) -> None:
    """DINOv2 and SAM 2 with random weights. In that folder, they load in place of the hub's."""
    import transformers

    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    shape: Any = {"hidden_size": DINO_WIDTH, "num_attention_heads": 6, "image_size": 518}
    transformers.Dinov2Model(transformers.Dinov2Config(**shape)).save_pretrained(folder / DINO)
    registers = transformers.Dinov2WithRegistersConfig(**shape)
    transformers.Dinov2WithRegistersModel(registers).save_pretrained(folder / DINO_WITH_REGISTERS)
    transformers.Sam2Model(transformers.Sam2Config()).save_pretrained(folder / Sam2Config().model)


def preset(name: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        presets.write_preset(Path(folder, "params.yaml"), name)
        return read_yaml(Path(folder, "params.yaml"))


@cache
def toy_params() -> dict[str, Any]:
    """The toy preset, with an arm for each built-in system and each kind of loss."""
    reason = read_yaml(presets.FOLDER / "study-predictors.yaml")["reason"]
    reason["arms"]["slotformer_savi"]["image_loss"]["share"] = 0.4
    tubes = {"mask": {"strategy": "tube", "count": "up_to", "num_slots": 3}}
    reason["arms"]["tubes"] = tubes | {"predictor": {"geometry_code": None}}
    reason["arms"]["relational"] = {"mask": {"num_slots": 1}}
    flow = {"objective": "rectified_flow", "decoder": DECODER, "latent_dropout": 0.3}
    # Weights at which the terms on the whole batch are much of the gradient.
    objective = {"contrast_weight": 1, "contrast_schedule": {"final_share": 1}, "kl_weight": 1}
    release = {"reconstruction": "regions", "contrast": "balanced"}
    layered = {
        "lam": {"system": "layered"},
        "pretrain_acwm": {"system": "layered", "model": {"frames": 3}},
    }
    published = {"frames": 3, "decoder": DECODER, "latent_dropout": 0.1}
    arms = {
        "layered": layered,
        "release": overlaid(
            layered, {"lam": {"objective": release}, "pretrain_acwm": {"model": flow}}
        ),
        "published": {
            "pretrain_acwm": {
                "system": "cdlam",
                "model": published,
                "train": {"steps": 1, "batch_size": 4, "lr": 1},
            }
        },
    }
    dino_wm = {"system": "dino_wm", "predictor": {"single_frame_share": 0.6}}
    toy = preset("toy")
    motion = toy["reason"]["encoders"]["motion"]
    videosaur = {key: motion[key] for key in ("features", "model", "train")}
    reason["encoders"]["videosaur"] = overlaid(videosaur, {"model": AUTHORS_VIDEOSAUR})
    released = {"predictor": AUTHORS_PREDICTOR}
    return overlaid(
        toy,
        {
            "reason": reason,
            "plan": {"arms": {"released": released, "oc_dino_wm": dino_wm}},
            "cdlam": {"arms": arms, "lam": {"objective": objective | {"free_bits": 2.02}}},
            "prm": {"arms": {"rssm": {"system": "rssm", "rssm": {"free_nats": 0.01}}}},
        },
    )


def trainings(params: dict[str, Any]) -> dict[str, Training]:
    """Those of each recipe, and of the toy `reason` with ALOE."""
    works = {name: workload_of(name, params) for name in RECIPES}
    aloe = overlaid(preset("toy"), {"reason": {"vqa": {"programs": None}}})
    works["aloe"] = workload_of("reason", aloe)
    return {f"{name}/{job.name}": job for name, work in works.items() for job in work.trainings}


def seeded(make: Callable[[], nn.Module]) -> nn.Module:
    torch.manual_seed(0)
    model = make()
    with torch.no_grad():  # some layers start at zero, which would hide those before them
        for weight in model.parameters():
            weight.add_(0.01 * torch.randn_like(weight))
        for layer in model.modules():
            if isinstance(layer, nn.Embedding) and layer.padding_idx is not None:
                layer.weight[layer.padding_idx] = 0
    return model


def _encoder(recipe: str, kind: type[SavedEncoder], config: Any, **more: Any) -> nn.Module:
    given = toy_params()[recipe]["encoders"]["motion"]
    features = {key: given["features"][key] for key in ("backbone", "coherent_axes")}
    given = given | more | {"features": features | {"backbone_width": DINO_WIDTH}}
    encoder = kind(config(**{key: given[key] for key in config.model_fields}))
    if isinstance(encoder, RefinedSlots):  # so that an untrained network finds objects
        encoder.masks.radius.fill_(3)
        encoder.masks.head.weight.data *= 10
    return encoder


def _imported() -> nn.Module:
    """A VideoSAUR as in the released Push-T model: it holds its DINOv2, and has no decoder."""
    features = {
        "backbone": {"model": "stored", "image_size": 56, "blocks": 2},
        "backbone_width": 16,
        "coherent_axes": None,
        "stored_backbone": {"heads": 2, "mlp_ratio": 2, "position_grid": 5},
    }
    model = toy_params()["reason"]["encoders"]["videosaur"]["model"] | {"decoder_widths": None}
    encoder = SlotEncoder(SlotEncoderConfig.model_validate({"features": features, "model": model}))
    assert encoder.features.dinov2
    for weight in encoder.features.dinov2.buffers():
        weight.normal_(std=0.3)
    return encoder


def _colours() -> nn.Module:
    encoder = ColourSlots(ColourSlotsConfig(num_slots=3, axis_scale=5, scenery_share=0.9))
    encoder.fit(torch.from_numpy(_video()))
    return encoder


@cache
def cases() -> dict[str, Case]:
    jobs = trainings(toy_params())
    dino: Any = {"backbone": {"model": DINO, "image_size": 70, "blocks": 2}}
    dino["backbone_width"] = DINO_WIDTH
    sam2 = SavedSam2ObjectsConfig(num_slots=3, sam=Sam2Config(image_size=128), **dino)
    frozen: dict[str, Callable[[], nn.Module]] = {
        "videosaur": partial(_encoder, "reason", SlotEncoder, SlotEncoderConfig),
        "imported": _imported,
        "geometry": partial(_encoder, "reason", RefinedSlots, RefinedSlotsConfig),
        "poses": partial(_encoder, "plan", PoseSlots, PoseSlotsConfig, kinds=2),
        "colours": _colours,
        "patches": partial(PatchTokens, SavedPatchTokensConfig(axes=16, **dino)),
        "sam2": partial(Sam2Objects, sam2),
    }
    found = {name: Case(jobs[name].make, jobs[name]) for name in TRAININGS}
    return found | {f"encoders/{name}": Case(make) for name, make in frozen.items()}


def _video() -> np.ndarray:
    """(4, 60, 80, 3): two L shapes that slide over a grey ground."""
    labels = np.zeros((4, 60, 80), int)
    for time, frame in enumerate(labels):
        for label, (y, x) in enumerate([(6, 8 + 3 * time), (30 + 2 * time, 40)], 1):
            frame[y : y + 8, x : x + 24] = frame[y : y + 15, x : x + 8] = label
    return COLOURS[labels]


def _encoder_outputs(model: SavedEncoder) -> Outputs:
    video = _video()
    if isinstance(model, Sam2Objects):  # with random weights, it would find no object to follow
        sam = model.sam
        sam.model.to(model.basis.device)
        prompts = [Prompt(points=((12, 10),)), Prompt(box=(40, 30, 64, 45))]
        yield "masks", sam.decode(sam.embed(video[0]), prompts)
        yield "pooling", model._pooled(video[0], (video[0, ..., 0] > 100).astype(np.uint8))
        return
    slots = model.encode(video)
    if isinstance(model, SlotEncoder | RefinedSlots | PoseSlots):
        coarse = model if isinstance(model, SlotEncoder) else model.coarse
        yield "features", coarse.features(torch.from_numpy(video))
        yield "encode", Choice(slots)
    else:
        yield "encode", slots
    yield "labels", Choice(model.pixel_slots(video, slots.cpu().numpy()))


def _plan(model: ActionModel, slots: Tensor, proprio: Tensor) -> Choice:
    """The first actions and expected costs of each solver, with slots for observations."""
    given = toy_params()["plan"]["planner"]
    if getattr(model, "keeps_embedding", False):  # the released network, with the release's planner
        given = overlaid(RELEASE_PLANNER, {"cem": {"samples": 8, "elites": 2, "rounds": 2}})
    planner = PlannerConfig(**given)
    found = []
    for solver in ("cem", "gauss_newton", "mppi"):
        config = planner.model_copy(update={"solver": solver})
        goals = slots[:, -1].numpy(), proprio[:, -1].numpy()
        controller = Controller(model, np.asarray, "", config, *goals, seed=0)
        found += [controller.next_block(slots[:, 0].numpy(), proprio[:, 0].numpy())]
        found += controller.costs
    return Choice(found)


def outputs(model: Any, batch: tuple[Tensor, ...], device: torch.device) -> Outputs:
    """What each call gives, for a model on `device` and a batch for its loss on the CPU."""
    there = [part.to(device) for part in batch]
    if batch:
        yield "validation", model.loss(*there)[0]
    if isinstance(model, SavedEncoder):
        yield from _encoder_outputs(model)
    elif isinstance(model, SlotPredictor):
        yield "rollout", model.rollout(batch[0].numpy(), 6)
    elif isinstance(model, ActionModel):
        yield "predict", model(*(part[:, :-1] for part in there))
        yield "plan", _plan(model, *batch[:2])
    elif isinstance(model, SceneProbes):
        yield "read", model.states.read(batch[2].numpy())
    elif isinstance(model, ProgramParser):
        yield "parse", model(*(model.encode([("word1", "word2"), ("word3",)]),) * 2)
    elif isinstance(model, Aloe):
        answers = model.answer_encoded(batch[0], batch[1], [False] * len(batch[0]))
        yield "answer", Choice([model.config.answers.index(answer) for answer in answers])
    elif isinstance(model, PretrainingObjective | Stage1Objective):
        yield "encode", model.lam.encode(_video())
    elif isinstance(model, BaseAcwm):
        yield "rollout", model.rollout(batch[0][:, 0].numpy(), batch[1].numpy()) / 255
    elif isinstance(model, Bridge):
        yield "bridge", model(batch[0].numpy())
        yield "estimate", model.estimate(batch[1].numpy())
    elif isinstance(model, Prm):
        yield "rollout", model.rollout(batch[0][:, 0].numpy(), batch[1].numpy())
    elif isinstance(model, Rssm):
        yield "rollout", model.imagine(model.observe(*there[:2])[:, -1], there[1])
    elif isinstance(model, Decoder):
        yield "decode", model.decode(batch[0].numpy(), "") / 255
