"""Training one arm's predictor on stored slots."""

from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldloom.cjepa.arms import ImageLoss, SlotArm
from worldloom.cjepa.predictor import SlotPredictor
from worldloom.nn.pixels import to_pixels
from worldloom.nn.whole_batch import as_whole, place_in_batch, uniform
from worldloom.pipeline.systems import system_named
from worldloom.slots.layout import SlotLayout
from worldloom.slots.savi.encoder import Savi
from worldloom.store.sequences import Joined, SequenceStore
from worldloom.training.loop import Run
from worldloom.training.windows import split_windows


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
