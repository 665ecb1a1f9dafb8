"""SlotFormer's reconstruction loss, which any predictor on SAVi's slots can be trained with."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldloom.cjepa.training import initial_predictor, slot_windows
from worldloom.data.store.sequences import Joined, SequenceStore
from worldloom.encoders.savi import Savi
from worldloom.predictors.base import SlotPredictor, Terms
from worldloom.predictors.config import ImageLoss, SlotArm
from worldloom.training.loop import Run
from worldloom.training.pixels import to_pixels
from worldloom.training.whole_batch import as_whole, place_in_batch, uniform


class WithImageLoss(nn.Module):
    """A predictor's loss, plus the error of a frozen SAVi's rendering of the predicted slots."""

    def __init__(self, predictor: SlotPredictor, savi: Savi, config: ImageLoss) -> None:
        super().__init__()
        self.predictor, self.config = predictor, config
        self.decoder = savi.decoder.requires_grad_(False)

    def loss(self, frames: Tensor, window: Tensor) -> tuple[Tensor, Terms]:
        """For frames (B, history + future, S, S, 3) uint8, and their slots."""
        future, loss, terms = self.predictor.future_and_loss(window)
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
        return loss + self.config.weight * image, terms | {"image": image}


def train_with_image_loss(
    arm: SlotArm, slots: SequenceStore, episodes: SequenceStore, savi: Savi, run: Run
) -> SlotPredictor:
    """As `train_predictor`, on the same batches with their frames."""
    assert arm.image_loss
    predictor = initial_predictor(arm, slots, run.seed)
    data, side = Joined(slots, episodes), savi.config.image_size
    windows = slot_windows(arm, data, ["frames", "slots"], side)
    run.train(WithImageLoss(predictor, savi, arm.image_loss), windows, arm.train)
    return predictor
