"""Each recipe's jobs and stores, from the contents of params.yaml alone."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from worldloom.baselines.image_loss import WithImageLoss
from worldloom.baselines.rssm.config import RssmArm, RssmConfig
from worldloom.baselines.rssm.model import Rssm
from worldloom.cdlam.bridge import Bridge, SavedBridgeConfig
from worldloom.cdlam.config import AcwmPretraining, LamPretraining
from worldloom.cdlam.debiasing import Stage1Objective
from worldloom.cdlam.debiasing_config import ObjectiveConfig
from worldloom.cdlam.lam import BaseLam, SavedBaseLamConfig
from worldloom.data.sources.clevrer import ClevrerSource
from worldloom.data.sources.layouts import read_source
from worldloom.data.sources.recordings import Recording
from worldloom.data.worlds.tabletop.dataset import COMMAND_DIM
from worldloom.encoders.config import BackboneConfig, SaviConfig, SlotLayout
from worldloom.encoders.savi import Savi
from worldloom.evaluation.latent_actions import cloning
from worldloom.extensions.fixed_lams.config import FeaturesConfig, FlowConfig
from worldloom.extensions.reasoner.config import ProgramsConfig, SavedParserConfig
from worldloom.extensions.reasoner.parser import ProgramParser
from worldloom.extensions.reasoner.probes import CLASSES, PAIR_INPUTS, STATE_INPUTS, SceneProbes
from worldloom.extensions.stable_prm.config import StableArm, StablePrmConfig
from worldloom.extensions.stable_prm.model import RefitObjective, StablePrm
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import validate
from worldloom.pipeline.systems import system_named
from worldloom.predictors.config import SlotArm
from worldloom.prm.config import Arm as PrmArm
from worldloom.prm.config import PrmConfig
from worldloom.prm.decoder import Decoder, DecoderConfig
from worldloom.prm.model import Prm
from worldloom.recipes.cdlam import paths as cdlam_paths
from worldloom.recipes.cdlam.arms import Arm
from worldloom.recipes.cdlam.params import CdlamParams
from worldloom.recipes.checking.jobs import (
    Extraction,
    MadeUp,
    SourceSize,
    Training,
    Workload,
    dinov2_inference,
    encoding_work,
    lam_inference,
    made_up_frames,
    segmenter_inference,
    sized,
)
from worldloom.recipes.plan import paths as plan_paths
from worldloom.recipes.plan.params import PlanParams
from worldloom.recipes.prm.params import PrmParams, PrmSection
from worldloom.recipes.reason import paths as reason_paths
from worldloom.recipes.reason.params import ReasonParams
from worldloom.training.config import TrainConfig
from worldloom.vqa.aloe import Aloe
from worldloom.vqa.config import SavedAloeConfig, VqaConfig

# About as in CLEVRER's questions.
WORDS = [f"word{number}" for number in range(80)]
ANSWERS = WORDS[:22]
QUESTION_WORDS, CHOICE_WORDS = 20, 12
ACTIONS = 18  # Atari's
UNSIZED = "{} is left out: its slots' size is known once they are made"


# ---- reason


def _reason_size(params: ReasonParams) -> SourceSize:
    reason = params.reason
    if Path(reason.source) != reason_paths.WORLD:
        videos = ClevrerSource(Path(reason.source)).videos.values()
        return SourceSize.of(map(Recording, videos), reason.decode.max_fps)
    count = sum(reason.world.videos.model_dump().values())
    return SourceSize.of_world(count, reason.world.frames, reason.world.fps, reason.decode.max_fps)


def _predictor(arm: SlotArm, layout: SlotLayout, savi: SaviConfig | None) -> nn.Module:
    predictor = system_named("reason.arms", arm.system).make(arm, layout)
    if savi and arm.image_loss:
        return WithImageLoss(predictor, Savi(savi), arm.image_loss)
    return predictor


def _reasoner(name: str, config: ProgramsConfig, slot_dim: int) -> list[Training]:
    probe_inputs = [
        MadeUp((slot_dim - 4,)), MadeUp((len(CLASSES),)),
        MadeUp((STATE_INPUTS,)), MadeUp((2,)),
        MadeUp((2, PAIR_INPUTS)), MadeUp(()),
    ]  # fmt: skip
    probes = partial(SceneProbes, slot_dim, config.probes.width)
    saved = SavedParserConfig(
        **config.parser.model_dump(),
        words=WORDS,
        max_words=QUESTION_WORDS,
        question_sketches=WORDS,
        choice_sketches=WORDS,
    )
    words = [MadeUp((n,), torch.long, len(WORDS)) for n in (QUESTION_WORDS, CHOICE_WORDS, 2)]
    return [
        Training(f"{name}, probes", config.probes.train, probes, probe_inputs),
        Training(f"{name}, parser", config.parser.train, partial(ProgramParser, saved), words),
    ]


def _aloe(name: str, config: VqaConfig, shape: tuple[int, int], runs: int) -> Training:
    saved = SavedAloeConfig(
        **config.model.model_dump(), num_slots=shape[0], slot_dim=shape[1], sees_video=True,
        words=WORDS, answers=ANSWERS, question_length=QUESTION_WORDS, choice_length=CHOICE_WORDS,
    )  # fmt: skip
    inputs = [
        MadeUp((saved.frames, *shape)),
        MadeUp((QUESTION_WORDS + CHOICE_WORDS, 2), torch.int16, 2),
        MadeUp((), torch.bool, 2),
        MadeUp((), torch.long, 2),
    ]
    return Training(f"{name}, ALOE", config.train, partial(Aloe, saved), inputs, runs)


def _reason(params: ReasonParams) -> Workload:
    reason = params.reason
    work = encoding_work(
        params.encoders, params.layout, _reason_size(params).frames, reason.decode.size
    )
    # From a checkpoint, the control that sees no video trains no ALOE.
    readers = Counter({reason.encoder: len(reason_paths.CONTROLS) - bool(reason.vqa.train.init)})
    for name in reason.arms:
        arm = params.arm(name)
        layout = params.layout(arm.encoder)
        readers[arm.encoder] += 1
        if not (layout.num_slots and layout.slot_dim):
            work.notes.append(UNSIZED.format(name))
            continue
        frames = arm.predictor.history + arm.predictor.future
        inputs = [MadeUp((frames, layout.num_slots, layout.slot_dim))]
        savi = getattr(params.encoders.get(arm.encoder), "savi", None)
        if savi and arm.image_loss:
            inputs.insert(0, made_up_frames(frames, savi.image_size, savi.image_size))
        make = partial(_predictor, arm, layout, savi)
        work.trainings.append(Training(name, arm.train, make, inputs, len(reason.seeds)))
    for encoder, count in readers.items():
        layout = params.layout(encoder)
        if not (layout.num_slots and layout.slot_dim):
            continue
        if not reason.vqa.programs:
            shape = layout.num_slots, layout.slot_dim
            runs = count * len(reason.seeds)
            work.trainings.append(_aloe(f"on {encoder}", reason.vqa, shape, runs))
        elif layout.has_geometry:
            work.trainings += _reasoner(f"on {encoder}", reason.vqa.programs, layout.slot_dim)
    return work


# ---- plan


def _plan(params: PlanParams) -> Workload:
    plan = params.plan
    controls = params.task.controls
    data = SourceSize.of_world(plan.world.episodes + plan.world.moving_clips, plan.world.frames)
    if Path(plan.source) != plan_paths.WORLD:
        data = SourceSize.of(read_source(Path(plan.source)).values())
    work = encoding_work(params.encoders, params.layout, data.frames, plan.decode.size)
    for name in plan.arms:
        arm = params.arm(name)
        system = system_named("plan.arms", arm.system)
        layout = sized(params.layout(arm.encoder), params.encoders.get(arm.encoder))
        if not (layout.num_slots and layout.slot_dim):
            work.notes.append(UNSIZED.format(name))
        elif system.has_model:
            rows = (
                (layout.num_slots, layout.slot_dim),
                (controls.proprio_dim,),
                (controls.action_dim * arm.predictor.frameskip,),
            )
            inputs = [MadeUp((arm.predictor.history + 1, *row)) for row in rows]
            make = partial(system.make, arm, layout, "", controls)
            work.trainings.append(Training(name, arm.train, make, inputs, len(plan.seeds)))
    return work


# ---- cdlam


def _cdlam_size(params: CdlamParams, name: str) -> SourceSize:
    cdlam = params.cdlam
    path = Path(cdlam.sources[name])
    if path.parent != cdlam_paths.WORLD:
        recordings = read_source(path, cdlam.read.get(name))
        return SourceSize.of(recordings.values(), cdlam.decode.max_fps)
    count = cdlam.world.videos.model_dump().get(path.name, 0)
    return SourceSize.of_world(count, cdlam.world.frames, cdlam.world.fps, cdlam.decode.max_fps)


def _keyframes(params: CdlamParams, videos: int, frames: int) -> int:
    masks = params.cdlam.masks
    masked = min(frames, videos * (masks.frames_per_video or frames))
    every = masked / masks.keyframe_every
    held_out = params.split.test * every  # which the budget does not limit
    return round(held_out + min(every - held_out, masks.budget or every))


DINO_BLOCKS = 12  # of the small and the base model


def _stage_1(kind: type[BaseLam], lam: SavedBaseLamConfig, config: ObjectiveConfig) -> nn.Module:
    return Stage1Objective(kind(lam), config, 1)


def _acwm(
    name: str, config: AcwmPretraining, train: TrainConfig, lam: SavedBaseLamConfig
) -> Training:
    (kind,) = system_named("cdlam.pretrain.acwm", config.system).models()
    frames = config.model.frames + 1
    inputs = [made_up_frames(frames, *lam.size), MadeUp((frames, lam.latent_dim))]
    inputs += [MadeUp((frames, lam.size[0] // 4, lam.size[1] // 4, 2)) for _ in kind.also_reads]
    return Training(name, train, partial(kind.for_lam, config.model, lam), inputs)


def _lam(config: LamPretraining, size: tuple[int, int]) -> tuple[type[BaseLam], SavedBaseLamConfig]:
    (kind,) = system_named("cdlam.pretrain.lam", config.system).models()
    return kind, kind.config_type(**config.model.model_dump(), size=size)


def _lam_pretraining(name: str, config: LamPretraining, size: tuple[int, int]) -> Training:
    make = partial(system_named("cdlam.pretrain.lam", config.system).make, config, {"size": size})
    return Training(name, config.train, make, [made_up_frames(2, *size)])


def _cdlam_arm(name: str, arm: Arm, params: CdlamParams) -> Iterator[Training]:
    """A LAM that is not trained here is taken to give latents as wide as the shared one's."""
    cdlam, trained = params.cdlam, params.lam_of(arm)
    kind, lam = _lam(trained or cdlam.pretrain.lam, cdlam.frame_size)
    stages = (
        {"pretraining": arm.pretrain_acwm.train} if cdlam.arms[name].get("pretrain_acwm") else {}
    )
    if trained and not arm.true_commands:
        if arm.own_lam:
            yield _lam_pretraining(f"{name}, pretrained LAM", trained, lam.size)
        labels = MadeUp((), torch.long, 3), MadeUp((), torch.long, 9)  # primitives and episodes
        pair = [made_up_frames(2, *lam.size), MadeUp(lam.size, torch.bool, 2), *labels]
        objective = partial(_stage_1, kind, lam, arm.lam.objective)
        yield Training(f"{name}, Stage 1", arm.lam.train, objective, pair)
    if not arm.true_commands:
        bridge = SavedBridgeConfig(
            **arm.bridge.model.model_dump(), command_dim=COMMAND_DIM, latent_dim=lam.latent_dim
        )
        commands = [MadeUp((COMMAND_DIM,)), MadeUp((lam.latent_dim,))]
        yield Training(f"{name}, bridge", arm.bridge.train, partial(Bridge, bridge), commands)
        stages["Stage 2"] = arm.acwm
    stages["Stage 3"] = arm.adapt.model_copy(update={"steps": arm.adapt.steps + sum(arm.curve)})
    for stage, train in stages.items():
        yield _acwm(f"{name}, {stage}", arm.pretrain_acwm, train, lam)


def _cdlam(params: CdlamParams) -> Workload:
    cdlam = params.cdlam
    sizes = [_cdlam_size(params, name) for name in cdlam.sources]
    frames = sum(size.frames for size in sizes)
    pretrain = cdlam.pretrain
    kind, lam = _lam(pretrain.lam, cdlam.frame_size)
    trainings = [
        _lam_pretraining("pretrained LAM", pretrain.lam, lam.size),
        _acwm("pretrained ACWM", pretrain.acwm, pretrain.acwm.train, lam),
    ]
    work = Workload()
    lams = 1
    for name in cdlam.arms:
        if isinstance(arm := params.arm(name), Arm):
            trainings += _cdlam_arm(name, arm, params)
            if params.lam_of(arm):
                lams += not arm.true_commands
            elif isinstance(own := arm.own_lam, FeaturesConfig):
                backbone = BackboneConfig(
                    model=own.model, image_size=own.image_size, blocks=DINO_BLOCKS
                )
                features = partial(dinov2_inference, backbone, cdlam.decode.size)
                work.extractions.append(
                    Extraction(f"{name}, DINOv2", frames * len(cdlam.seeds), features)
                )
            elif not isinstance(own, FlowConfig):  # which takes little
                work.notes.append(f"the time for the latents of {name} is not foreseen")
        else:
            work.notes.append(f"{name} is trained elsewhere")
    work.trainings = [replace(training, runs=len(cdlam.seeds)) for training in trainings]
    if cdlam.cloning and cdlam.cloning.scenes:
        rows = [made_up_frames(2, cloning.SIDE, cloning.SIDE), MadeUp((COMMAND_DIM,))]
        policy = Training("cloned policy", cdlam.cloning.train, cloning.Policy, rows)
        work.trainings.append(replace(policy, runs=(len(cdlam.arms) + 1) * len(cdlam.seeds)))
    keyframes = _keyframes(params, sum(size.videos for size in sizes), frames)
    work.extractions += [
        Extraction(
            "masks", keyframes, partial(segmenter_inference, cdlam.masks, cdlam.decode.size)
        ),
        Extraction(
            "latent actions", frames * lams * len(cdlam.seeds), partial(lam_inference, kind, lam)
        ),
    ]
    work.stores = {
        "frames": 3 * frames * math.prod(cdlam.decode.size),
        "frames at the models' size": 3 * frames * math.prod(lam.size),
        "masks": keyframes * cdlam.masks.keyframe_every * math.prod(lam.size),
    }
    return work


# ---- prm


def _refit(config: StablePrmConfig) -> nn.Module:
    return RefitObjective(StablePrm(config))


def _world_model(arm: PrmArm, name: str, prm: PrmSection) -> Iterator[Training]:
    window = arm.model.window
    shape: dict[str, Any] = {"size": prm.play.size, "actions": ACTIONS}
    labels = [MadeUp((window,), torch.long, ACTIONS), MadeUp((), torch.long, 3)]
    frames = [made_up_frames(window, *prm.play.size), *labels]
    if isinstance(arm, RssmArm):
        rssm = RssmConfig(**arm.rssm.model_dump() | shape, encoder=arm.model.encoder, games=[])
        runs = len(prm.games.known[: rssm.max_games])
        yield Training(name, arm.train, partial(Rssm, rssm), frames, runs)
    elif isinstance(arm, StableArm):
        stable = StablePrmConfig(**arm.model.model_dump() | shape, remedies=arm.options.remedies())
        refit = arm.options.refit
        if not (refit and refit.init):  # which takes the place of the first training
            yield Training(name, arm.train, partial(StablePrm, stable), frames)
        if refit and (refit.init or arm.train.steps):
            latents = [MadeUp((window, stable.latent_dim)), *labels]
            yield Training(f"{name}, refit", refit, partial(_refit, stable), latents)
    else:
        config = PrmConfig(**arm.model.model_dump() | shape)
        yield Training(name, arm.train, partial(Prm, config), frames)


def _prm_arm(arm: PrmArm, name: str, prm: PrmSection) -> Iterator[Training]:
    yield from _world_model(arm, name, prm)
    dim, size = arm.model.latent_dim, prm.play.size
    if isinstance(arm, RssmArm):
        dim = arm.rssm.deterministic_dim + arm.rssm.stochastic_dim
    config = DecoderConfig(channels=prm.decoder.channels, latent_dim=dim, size=size, games=[""])
    inputs = [MadeUp((dim,)), MadeUp((), torch.long), made_up_frames(*size)]
    yield Training(f"{name}, decoder", prm.decoder.train, partial(Decoder, config), inputs)
    if arm.adapt:
        runs = 2 * len(prm.games.unseen) * len(arm.adapt.episodes)  # pretrained, and fresh
        for training in _world_model(arm.on_new_game(), f"{name}, new games", prm):
            yield replace(training, runs=runs)


def _prm(params: PrmParams) -> Workload:
    prm = params.prm
    counts = prm.play.episodes
    episodes = sum(
        counts.validation
        + (counts.decoder if group == "unseen" else counts.train)
        + counts.test * (group != "other")
        for group in prm.games.groups.values()
    )
    frames = episodes * prm.play.max_frames
    trainings = [
        replace(training, runs=training.runs * len(prm.seeds))
        for name in prm.arms
        for training in _prm_arm(params.arm(name), name, prm)
    ]
    return Workload(trainings, stores={"frames": 3 * frames * math.prod(prm.play.size)})


RECIPES: dict[str, tuple[type, Callable[[Any], Workload]]] = {
    "reason": (ReasonParams, _reason),
    "plan": (PlanParams, _plan),
    "cdlam": (CdlamParams, _cdlam),
    "prm": (PrmParams, _prm),
}


def workload_of(recipe: str, params: Mapping[str, Any]) -> Workload:
    if recipe not in RECIPES:
        raise WorldloomError(f"no recipe named {recipe}. Choose from {', '.join(RECIPES)}.")
    kind, workload = RECIPES[recipe]
    return workload(validate(kind, params))
