"""Training one arm's predictor on stored slots."""

from pathlib import Path

import torch

from worldloom.cjepa.arms import Arm
from worldloom.cjepa.predictor import Predictor, SavedPredictorConfig
from worldloom.store.sequences import SequenceStore
from worldloom.training.hardware import Hardware
from worldloom.training.loop import train
from worldloom.training.windows import window_batches


def train_predictor(
    arm: Arm, slots: SequenceStore, hardware: Hardware, seed: int, curves: Path
) -> Predictor:
    """Arms with one seed start from the same weights and see the same batches."""
    slot_dim = slots.sequence(slots.names()[0], "slots").shape[-1]
    config = SavedPredictorConfig(**arm.predictor.model_dump(), slot_dim=slot_dim, mask=arm.mask)
    torch.manual_seed(seed)
    predictor = Predictor(config)
    if config.normalise:
        predictor.normaliser.fit(slots.read_many(slots.names("train"), "slots"))
    training, validation = (
        window_batches(
            slots, split, ["slots"], frames=config.history + config.future,
            frameskip=config.frameskip, batch_size=arm.train.batch_size,
            cache_mb=hardware.cache_mb, seed=seed,
        )
        for split in ("train", "validation")
    )  # fmt: skip
    train(
        predictor, training, validation, arm.train,
        hardware=hardware, seed=seed, label=f"predictor {curves.name}", curves=curves,
    )  # fmt: skip
    return predictor
