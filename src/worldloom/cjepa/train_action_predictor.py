"""Training one arm's action-conditioned predictor on stored slots."""

import numpy as np
import torch

from worldloom.cjepa.action_model import ActionModel
from worldloom.cjepa.arms import ActionArm
from worldloom.cjepa.steering import steered_slots
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.systems import system_named
from worldloom.slots.layout import SlotLayout
from worldloom.store.controls import controls_of
from worldloom.store.sequences import Joined, SequenceStore
from worldloom.training.loop import Run
from worldloom.training.sampling import Arrays
from worldloom.training.windows import Episodes, Windows, split_episodes

SEQUENCES = ["slots", "proprio", "actions"]
FITTING_WINDOWS, FITTING_BYTES = 8192, 64 << 20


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
    steered = arm.predictor.steered_slots
    if isinstance(steered, list) and max(steered) >= sample[0].shape[2]:
        raise WorldloomError(
            f"predictor.steered_slots is {steered}, of {sample[0].shape[2]} slots numbered from 0"
        )
    run.train(predictor, (training, validation), arm.train)
    if steered == "auto":
        found = steered_slots(predictor.eval().to(run.hardware.torch_device()), *sample)
        predictor.cpu()
        predictor.config = predictor.config.model_copy(update={"steered_slots": found})
        print(f"The actions steer the slots {found}." if found else "No slot is found steered.")
    return predictor
