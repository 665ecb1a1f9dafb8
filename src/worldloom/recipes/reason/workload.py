"""The work that the params of `reason` ask for."""

from collections import Counter
from functools import partial
from pathlib import Path

import torch
from torch import nn

from worldloom.cjepa.config import SlotArm
from worldloom.cjepa.training import WithImageLoss
from worldloom.data.sources.clevrer import ClevrerSource
from worldloom.data.sources.recordings import Recording
from worldloom.encoders.config import SaviConfig, SlotLayout
from worldloom.encoders.savi import Savi
from worldloom.extensions.reasoner.parser import ProgramParser
from worldloom.extensions.reasoner.probes import CLASSES, PAIR_INPUTS, STATE_INPUTS, SceneProbes
from worldloom.pipeline.systems import system_named
from worldloom.recipes.extents import encoding_work, of_recordings, of_world
from worldloom.recipes.reason.params import ReasonParams
from worldloom.recipes.reason.paths import CONTROLS, WORLD
from worldloom.training.workload import Extent, MadeUp, Training, Workload, made_up_frames
from worldloom.vqa.aloe import Aloe, SavedAloeConfig
from worldloom.vqa.config import ProgramsConfig, SavedParserConfig, VqaConfig

# About as in CLEVRER's questions.
WORDS = [f"word{number}" for number in range(80)]
ANSWERS = WORDS[:22]
QUESTION_WORDS, CHOICE_WORDS = 20, 12


def _extent(params: ReasonParams) -> Extent:
    reason = params.reason
    if Path(reason.source) != WORLD:
        videos = ClevrerSource(Path(reason.source)).videos.values()
        return of_recordings(map(Recording, videos), reason.decode.max_fps)
    count = sum(reason.world.videos.model_dump().values())
    return of_world(count, reason.world.frames, reason.world.fps, reason.decode.max_fps)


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
        MadeUp((QUESTION_WORDS + CHOICE_WORDS, 3), torch.int16, 2),
        MadeUp((), torch.bool, 2),
        MadeUp((), torch.long, 2),
    ]
    return Training(f"{name}, ALOE", config.train, partial(Aloe, saved), inputs, runs)


def workload(params: ReasonParams) -> Workload:
    reason = params.reason
    data = _extent(params)
    work = encoding_work(
        "reason.encoders", params.encoders, params.layout, data, reason.decode.size
    )
    readers = Counter({reason.encoder: len(CONTROLS)})
    for name in reason.arms:
        arm = params.arm(name)
        layout = params.layout(arm.encoder)
        readers[arm.encoder] += 1
        if not (layout.num_slots and layout.slot_dim):
            work.notes.append(f"{name} is left out: its slots' size is known once they are made")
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
