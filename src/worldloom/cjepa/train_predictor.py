"""Training one arm's predictor on stored slots."""

from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldloom.cjepa.arms import ImageLoss, SlotArm
from worldloom.cjepa.predictor import SlotPredictor
from worldloom.nn.distributed import data_parallel
from worldloom.nn.pixels import to_pixels
from worldloom.pipeline.systems import system_named
from worldloom.slots.layout import SlotLayout
from worldloom.slots.savi.encoder import Savi
from worldloom.store.sequences import Joined, SequenceStore
from worldloom.training.loop import Run
from worldloom.training.resizing import Resized
from worldloom.training.windows import window_batches


class WithImageLoss(nn.Module):
    """A predictor's loss, plus the error of a frozen SAVi's rendering of the predicted slots."""

    def __init__(self, predictor: SlotPredictor, savi: Savi, config: ImageLoss) -> None:
        super().__init__()
        self.predictor, self.config = predictor, config
        self.decoder = savi.decoder.requires_grad_(False)

    def loss(self, frames: Tensor, window: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """For frames (B, history + future, S, S, 3) uint8, and their slots."""
        future, terms = self.predictor.loss_terms(window)
        steps = future.shape[0] * future.shape[1]
        sampled = torch.randperm(steps, device=window.device)[
            : max(1, round(self.config.share * steps))
        ]
        slots = self.predictor.normaliser.restore(future.flatten(0, 1)[sampled])
        true = frames[:, -future.shape[1] :].flatten(0, 1)[sampled]
        image = F.mse_loss(data_parallel(self.decoder, slots), 2 * to_pixels(true) - 1)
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
    if arm.image_loss:
        savi = Savi.load(encoder)
        objective = WithImageLoss(predictor, savi, arm.image_loss)
        sequences = ["frames", "slots"]
        data = Resized(savi.config.image_size, slots, SequenceStore(episodes, "episodes"))
    frames = config.history + config.future
    run.train(
        objective,
        window_batches(data, sequences, frames, config.frameskip, arm.train, run),
        arm.train,
    )
    return predictor
