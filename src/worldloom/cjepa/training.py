"""Training one arm's predictor on stored slots, with or without actions."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldloom.cjepa.action_model import ActionModel
from worldloom.cjepa.config import ActionArm, ImageLoss, SlotArm
from worldloom.cjepa.model import SlotPredictor
from worldloom.data.store.controls import controls_of
from worldloom.data.store.sequences import Joined, SequenceStore
from worldloom.encoders.config import SlotLayout
from worldloom.encoders.savi import Savi
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.systems import system_named
from worldloom.training.loop import Run
from worldloom.training.pixels import to_pixels
from worldloom.training.sampling import Arrays
from worldloom.training.whole_batch import as_whole, place_in_batch, uniform
from worldloom.training.windows import Episodes, Windows, split_episodes, split_windows

MIN_EFFECT = 1.1  # a steered slot's error grows by this factor under another window's actions
AT_ONCE = 128  # windows

SEQUENCES = ["slots", "proprio", "actions"]
FITTING_WINDOWS, FITTING_BYTES = 8192, 64 << 20


class WithImageLoss(nn.Module):
    """A predictor's loss, plus the error of a frozen SAVi's rendering of the predicted slots."""

    def __init__(self, predictor: SlotPredictor, savi: Savi, config: ImageLoss) -> None:
        super().__init__()
        self.predictor, self.config = predictor, config
        self.decoder = savi.decoder.requires_grad_(False)

    def loss(self, frames: Tensor, window: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """For frames (B, history + future, S, S, 3) uint8, and their slots."""
        future, terms = self.predictor.loss_terms(window)
        start, total = place_in_batch(len(window))
        count = max(1, round(self.config.share * total * future.shape[1]))
        # Batches are in random order. The rows take turns to give a random one of their frames.
        order = uniform(future.shape[:2], window.device).argsort(1)
        taken = [min(len(window), max(0, left - start)) for left in range(count, 0, -total)]
        rows = torch.cat([torch.arange(n, device=window.device) for n in taken])
        times = torch.cat([order[:n, turn] for turn, n in enumerate(taken)])
        image = future.new_zeros(())
        if len(rows):
            rendered = self.decoder(self.predictor.normaliser.restore(future[rows, times]))
            true = 2 * to_pixels(frames[:, -future.shape[1] :][rows, times]) - 1
            image = as_whole(F.mse_loss(rendered, true) * len(rows) / count, len(window))
        return sum(terms.values(), self.config.weight * image), terms | {"image": image}


def train_predictor(
    arm: SlotArm, slots: SequenceStore, run: Run, episodes: Path = Path(), encoder: Path = Path()
) -> SlotPredictor:
    """Arms with one seed see the same batches, and start from the same weights if they can.

    Only an image loss reads the `episodes` and the `encoder`.
    """
    torch.manual_seed(run.seed)
    predictor: SlotPredictor = system_named("reason.arms", arm.system).make(
        arm, SlotLayout.of(slots)
    )
    config = predictor.config
    predictor.fit_scales(partial(slots.read_many, slots.names("train"), "slots"))
    objective: nn.Module = predictor
    data = Joined(slots)
    sequences = ["slots"]
    side = None
    if arm.image_loss:
        savi = Savi.load(encoder)
        objective = WithImageLoss(predictor, savi, arm.image_loss)
        data = Joined(slots, SequenceStore(episodes, "episodes"))
        sequences = ["frames", "slots"]
        side = savi.config.image_size
    frames = config.history + config.future
    windows = split_windows(data, sequences, frames, config.frameskip, run.hardware.cache_mb, side)
    run.train(objective, windows, arm.train)
    return predictor


@torch.no_grad()
def steered_slots(
    predictor: ActionModel, slots: Tensor, proprio: Tensor, actions: Tensor
) -> list[int] | None:
    """From windows in random order, shaped as for `loss`. None if it finds no slot steered."""
    device = predictor.normaliser.mean.device
    past = predictor.config.history
    others = actions.clone()
    others[:, past - 1] = actions[:, past - 1].roll(1, 0)

    def errors(blocks: Tensor) -> Tensor:
        """(N,)."""
        pieces = (part[:, :past].to(device).split(AT_ONCE) for part in (slots, proprio, blocks))
        predicted = torch.cat([predictor(*piece)[0].cpu() for piece in zip(*pieces, strict=True)])
        return (predicted[:, 0] - slots[:, past]).norm(dim=-1).mean(0)

    return (errors(others) > MIN_EFFECT * errors(actions)).nonzero()[:, 0].tolist() or None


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
