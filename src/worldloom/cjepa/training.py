"""C-JEPA's training: windows of a frozen encoder's slots, with or without actions.

Every other predictor is trained the same way, so that arms differ only in their network and loss.
"""

from functools import partial

import numpy as np
import torch

from worldloom.data.store.controls import controls_of
from worldloom.data.store.sequences import Joined, SequenceStore
from worldloom.encoders.config import SlotLayout
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.systems import system_named
from worldloom.predictors.actions import ActionModel, keep_steered_slots
from worldloom.predictors.base import SlotPredictor
from worldloom.predictors.config import ActionArm, SlotArm
from worldloom.training.loop import Run
from worldloom.training.sampling import Arrays
from worldloom.training.windows import Episodes, Windows, split_episodes, split_windows

SEQUENCES = ["slots", "proprio", "actions"]
FITTING_WINDOWS, FITTING_BYTES = 8192, 64 << 20  # at most, that the normalisers are fitted to


def untrained_predictor(arm: SlotArm, slots: SequenceStore, seed: int) -> SlotPredictor:
    """With its scales fitted. Arms with one seed start from the same weights if they can."""
    torch.manual_seed(seed)
    system = system_named("reason.arms", arm.system)
    predictor: SlotPredictor = system.make(arm, SlotLayout.of(slots))
    predictor.fit_scales(partial(slots.read_many, slots.names("train"), "slots"))
    return predictor


def train_predictor(arm: SlotArm, slots: SequenceStore, run: Run) -> SlotPredictor:
    """Arms with one seed see the same batches."""
    predictor = untrained_predictor(arm, slots, run.seed)
    frames, skip = arm.predictor.history + arm.predictor.future, arm.predictor.frameskip
    windows = split_windows(Joined(slots), ["slots"], frames, skip, run.hardware.cache_mb)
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

    splits = split_episodes(data, SEQUENCES, run.hardware.cache_mb)
    training, validation = (ActionWindows(episodes, frames, skip) for episodes in splits)
    frame_bytes = slots.sequence(slots.names()[0], "slots")[0].nbytes
    count = min(FITTING_WINDOWS, max(2, FITTING_BYTES // frames // frame_bytes))
    sample = list(map(torch.from_numpy, training.load(training.choose(run.seed, 0, count))))
    torch.manual_seed(run.seed)
    system = system_named("plan.arms", arm.system)
    predictor: ActionModel = system.make(
        arm, SlotLayout.of(slots), slots.details["encoder_id"], controls_of(controls)
    )
    predictor.fit_normalisers(*sample)
    run.train(predictor, (training, validation), arm.train)
    keep_steered_slots(predictor, run.hardware.torch_device(), *sample)
    return predictor
