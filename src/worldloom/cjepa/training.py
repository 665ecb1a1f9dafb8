"""C-JEPA's training: windows of a frozen encoder's slots, with or without actions.

Every other predictor is trained the same way, so that arms differ only in their network and loss.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from worldloom.data.store.controls import controls_of
from worldloom.data.store.sequences import Joined, SequenceStore
from worldloom.encoders.config import SlotLayout
from worldloom.encoders.geometry import squared_accelerations
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.systems import system_named
from worldloom.predictors.actions import ActionModel, keep_steered_slots
from worldloom.predictors.base import SlotModel, SlotPredictor
from worldloom.predictors.config import RELEASED_ENCODER, ActionArm, Arm, SlotArm
from worldloom.training.fine_tuning import start_from
from worldloom.training.loop import Run
from worldloom.training.sampling import Arrays
from worldloom.training.windows import Episodes, Windows, split_episodes

SEQUENCES = ["slots", "proprio", "actions"]
FITTING_WINDOWS, FITTING_BYTES = 8192, 64 << 20  # at most, that the normalisers are fitted to


def _start_from_init(predictor: SlotModel, arm: Arm, slots: SequenceStore) -> dict[str, Any] | None:
    """Load the arm's `init` if it has one, and return that checkpoint's config.

    Only training can make a predictor fit the slots of another encoder than its own.
    """
    stored, encoder_id = None, slots.details.get("encoder_id", "")
    if init := arm.train.init:
        start_from(arm.train, predictor)
        stored = init.stored.config
        if not arm.train.steps:
            own = stored.get("encoder_id", "")
            if encoder_id and own not in ("", RELEASED_ENCODER, encoder_id):
                raise WorldloomError(
                    f"{init.path}: learned from the slots of another encoder than {arm.encoder}, "
                    "so with steps: 0 its results would mean nothing. Make its own encoder that "
                    "one's init, with steps: 0, or give this predictor some steps to fine-tune it."
                )
            encoder_id = own or encoder_id
    predictor.config = predictor.config.model_copy(update={"encoder_id": encoder_id})
    return stored


def initial_predictor(arm: SlotArm, slots: SequenceStore, seed: int) -> SlotPredictor:
    """Its `init`, or one with new scales. Arms with one seed start alike if they can."""
    torch.manual_seed(seed)
    system = system_named("reason.arms", arm.system)
    predictor: SlotPredictor = system.make(arm, SlotLayout.of(slots))
    if not _start_from_init(predictor, arm, slots):
        predictor.fit_scales(partial(slots.read_many, slots.names("train"), "slots"))
    return predictor


def slot_windows(
    arm: SlotArm, data: Joined, sequences: Sequence[str], side: int | None = None
) -> list[Windows]:
    """For training, on the arm's `data_share` of the videos, and for validation."""
    shape = arm.predictor
    names = data.having("slots", "train")
    # Spread evenly, since a source may list its videos by kind.
    kept = np.linspace(0, len(names) - 1, max(1, round(arm.data_share * len(names)))).round()
    splits = (
        Episodes(data, [names[int(number)] for number in kept], sequences, side),
        Episodes(data, data.having("slots", "validation"), sequences, side),
    )
    windows = [
        Windows(split, sequences, shape.history + shape.future, shape.frameskip) for split in splits
    ]
    if code := getattr(shape, "geometry_code", None):
        videos = data.read_many(splits[0].names, "slots")
        weights = (squared_accelerations(video, shape.frameskip) for video in videos)
        windows[0].favour(code.by_acceleration, weights, slice(shape.history, None))
    return windows


def train_predictor(arm: SlotArm, slots: SequenceStore, run: Run) -> SlotPredictor:
    """Arms with one seed see the same batches."""
    predictor = initial_predictor(arm, slots, run.seed)
    windows = slot_windows(arm, Joined(slots), ["slots"])
    run.train(predictor, windows, arm.train)
    return predictor


class ActionWindows(Windows):
    """Windows of slots, proprioception and action blocks.

    A row's block joins its own actions and those of the rows up to the window's next.
    """

    def __init__(self, data: Episodes, frames: int, frameskip: int) -> None:
        super().__init__(data, SEQUENCES[:2], frames, frameskip)

    def load(self, chosen: np.ndarray) -> Arrays:
        between = chosen[:, 1:2] + np.arange(self.offsets[-1])
        actions = self.data.take("actions", chosen[:, 0], between)
        blocks = actions.reshape(len(chosen), len(self.offsets) - 1, -1)
        blocks = np.pad(blocks, ((0, 0), (0, 1), (0, 0)))  # nothing follows the last frame
        return *super().load(chosen), blocks


def train_action_predictor(
    arm: ActionArm, slots: SequenceStore, controls: SequenceStore, run: Run
) -> ActionModel:
    """Arms with one seed see the same windows."""
    data = Joined(controls, slots)
    steps = controls.details["steps_per_frame"]
    skip, frames = arm.predictor.frameskip // steps, arm.predictor.history + 1
    if arm.predictor.frameskip % steps:
        raise WorldloomError(
            f"frameskip is {arm.predictor.frameskip}, but the source has a frame every {steps} "
            "steps"
        )

    splits = split_episodes(data, SEQUENCES)
    training, validation = (ActionWindows(episodes, frames, skip) for episodes in splits)
    frame_bytes = slots.sequence(slots.names()[0], "slots")[0].nbytes
    count = min(FITTING_WINDOWS, max(2, FITTING_BYTES // frames // frame_bytes))
    sample = list(map(torch.from_numpy, training.load(training.choose(run.seed, 0, count))))
    torch.manual_seed(run.seed)
    system = system_named("plan.arms", arm.system)
    predictor: ActionModel = system.make(
        arm, SlotLayout.of(slots), slots.details["encoder_id"], controls_of(controls)
    )
    stored = _start_from_init(predictor, arm, slots)
    if not stored:
        predictor.fit_normalisers(*sample)
    elif not stored.get("has_statistics", True):
        play = (controls.read_many(controls.names("train"), key) for key in SEQUENCES[1:])
        predictor.fit_statistics(zip(*play, strict=True))
        print("The checkpoint has no statistics of actions, so they are those of plan.source.")
    run.train(predictor, (training, validation), arm.train)
    known = stored.get("steered_slots") if stored and not arm.train.steps else None
    keep_steered_slots(predictor, known, run.hardware.torch_device(), *sample)
    return predictor
