"""Training one arm's action-conditioned predictor on stored slots."""

from collections.abc import Iterator

import numpy as np
import torch

from worldloom.cjepa.action_model import ActionModel
from worldloom.cjepa.arms import ActionArm
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.systems import system_named
from worldloom.slots.layout import SlotLayout
from worldloom.store.sequences import Joined, SequenceStore
from worldloom.training.loop import Batch, Run
from worldloom.training.windows import Pool, pools

SEQUENCES = ["slots", "proprio", "actions"]
FITTING_WINDOWS, FITTING_BYTES = 8192, 64 << 20


def action_windows(
    episodes: Iterator[Pool], frames: int, skip: int, batch_size: int, rng: np.random.Generator
) -> Iterator[Batch]:
    """Random windows of `frames` rows, `skip` apart: slots, proprioception and action blocks.

    A row's block joins its own actions and those of the rows up to the window's next.
    """
    span = (frames - 1) * skip
    offsets = np.arange(frames) * skip
    for pool in episodes:
        slots, proprio, actions = (
            np.concatenate(part) for part in zip(*pool.values(), strict=True)
        )
        ends = np.cumsum([len(rows[0]) for rows in pool.values()])
        starts = np.concatenate(
            [np.arange(begin, end - span) for begin, end in zip([0, *ends], ends, strict=False)]
        )
        for _ in range(max(1, len(starts) // batch_size)):
            rows = rng.choice(starts, batch_size)[:, None] + offsets
            blocks = actions[rows[:, :-1, None] + np.arange(skip)].reshape(
                batch_size, frames - 1, -1
            )
            blocks = np.pad(blocks, ((0, 0), (0, 1), (0, 0)))  # nothing follows the last frame
            yield tuple(map(torch.from_numpy, (slots[rows], proprio[rows], blocks)))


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

    def batches(split: str, size: int) -> Iterator[Batch]:
        rng = np.random.default_rng(run.seed)
        return action_windows(
            pools(data, controls.names(split), SEQUENCES, run.hardware.cache_mb, rng),
            frames,
            skip,
            size,
            rng,
        )

    frame_bytes = slots.sequence(slots.names()[0], "slots")[0].nbytes
    sample = next(
        batches("train", min(FITTING_WINDOWS, max(2, FITTING_BYTES // frames // frame_bytes)))
    )
    torch.manual_seed(run.seed)
    system = system_named("plan.arms", arm.system)
    predictor: ActionModel = system.make(arm, SlotLayout.of(slots), slots.details["encoder_id"])
    predictor.fit_normalisers(*sample)
    run.train(
        predictor,
        (batches(split, arm.train.batch_size) for split in ("train", "validation")),
        arm.train,
    )
    return predictor
