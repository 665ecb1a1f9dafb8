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
from worldloom.data.sources.clevrer import ClevrerSource
from worldloom.data.sources.layouts import read_source
from worldloom.data.sources.recordings import Recording
from worldloom.encoders.config import SaviConfig, SlotLayout
from worldloom.encoders.savi import Savi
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
from worldloom.prm.config import OwnArm as OwnGameArm
from worldloom.prm.config import PrmConfig
from worldloom.prm.decoder import Decoder, DecoderConfig
from worldloom.prm.model import Prm
from worldloom.recipes.cdlam.params import CdlamParams
from worldloom.recipes.checking.cdlam_work import cdlam_work
from worldloom.recipes.checking.jobs import (
    MadeUp,
    SourceSize,
    Training,
    Workload,
    encoding_work,
    made_up_frames,
    sized,
)
from worldloom.recipes.plan import paths as plan_paths
from worldloom.recipes.plan.params import PlanParams
from worldloom.recipes.prm.own_model import new_model as new_game_model
from worldloom.recipes.prm.params import PrmParams, PrmSection
from worldloom.recipes.reason import paths as reason_paths
from worldloom.recipes.reason.params import ReasonParams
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


def _aloe(name: str, config: VqaConfig, shape: tuple[int, int], runs: int, frames: int) -> Training:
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
    return Training(f"{name}, ALOE", config.train, partial(Aloe, saved), inputs, runs, frames)


def _reason(params: ReasonParams) -> Workload:
    reason = params.reason
    stored = _reason_size(params).frames
    work = encoding_work(params.encoders, params.layout, stored, reason.decode.size)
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
        work.trainings.append(Training(name, arm.train, make, inputs, len(reason.seeds), stored))
    for encoder, count in readers.items():
        layout = params.layout(encoder)
        if not (layout.num_slots and layout.slot_dim):
            continue
        if not reason.vqa.programs:
            shape = layout.num_slots, layout.slot_dim
            runs = count * len(reason.seeds)
            work.trainings.append(_aloe(f"on {encoder}", reason.vqa, shape, runs, stored))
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
            work.trainings.append(
                Training(name, arm.train, make, inputs, len(plan.seeds), data.frames)
            )
    return work


# ---- prm


def _refit(config: StablePrmConfig, context: int) -> nn.Module:
    return RefitObjective(StablePrm(config), context)


def _world_model(arm: PrmArm, name: str, prm: PrmSection) -> Iterator[Training]:
    window = arm.model.window
    stored = prm.play.episodes.train * prm.play.max_frames  # of one game
    training = partial(Training, frames=stored * len(prm.games.known + prm.games.other))
    shape: dict[str, Any] = {"size": prm.play.size, "actions": ACTIONS}
    labels = [MadeUp((window,), torch.long, ACTIONS), MadeUp((), torch.long, 3)]
    frames = [made_up_frames(window, *prm.play.size), *labels]
    if isinstance(arm, RssmArm):
        rssm = RssmConfig(**arm.rssm.model_dump() | shape, encoder=arm.model.encoder, games=[])
        runs = len(prm.games.known[: rssm.max_games])
        yield Training(name, arm.train, partial(Rssm, rssm), frames, runs, stored)
    elif isinstance(arm, OwnGameArm):
        if new_game_model(arm, shape).learns:
            yield training(name, arm.train, partial(new_game_model, arm, shape), frames)
    elif isinstance(arm, StableArm):
        stable = StablePrmConfig(
            **arm.model.model_dump() | shape,
            remedies=arm.options.remedies(),
            predicts_length=arm.predicts_length(),
        )
        refit = arm.options.refit
        if not (refit and refit.init):  # which takes the place of the first training
            yield training(name, arm.train, partial(StablePrm, stable), frames)
        if refit and (refit.init or arm.train.steps):
            latents = [MadeUp((window, stable.latent_dim)), *labels]
            yield training(f"{name}, refit", refit, partial(_refit, stable, refit.context), latents)
    else:
        config = PrmConfig(**arm.model.model_dump() | shape)
        yield training(name, arm.train, partial(Prm, config), frames)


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
            yield replace(training, runs=runs, frames=0)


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
    "cdlam": (CdlamParams, cdlam_work),
    "prm": (PrmParams, _prm),
}


def workload_of(recipe: str, params: Mapping[str, Any]) -> Workload:
    if recipe not in RECIPES:
        raise WorldloomError(f"no recipe named {recipe}. Choose from {', '.join(RECIPES)}.")
    kind, workload = RECIPES[recipe]
    return workload(validate(kind, params))
