"""Training VideoSAUR on cached features."""

from pathlib import Path

import torch

from worldloom.slots.features import PatchFeatures
from worldloom.slots.videosaur.config import VideoSaurSettings
from worldloom.slots.videosaur.encoder import SlotEncoder, SlotEncoderConfig
from worldloom.store.sequences import Joined, SequenceStore
from worldloom.training.loop import Run
from worldloom.training.windows import split_windows


def train_encoder(cache: Path, config: VideoSaurSettings, run: Run) -> SlotEncoder:
    """Train on the clips that `cache_features` wrote."""
    clips = Joined(SequenceStore(cache / "clips", "features"))
    features = PatchFeatures.load(cache / "model")
    torch.manual_seed(run.seed)
    encoder = SlotEncoder(SlotEncoderConfig(features=features.config, model=config.model))
    encoder.features = features
    sequences = ["features", "affinity"]
    windows = split_windows(clips, sequences, config.model.clip_frames, 1, run.hardware.cache_mb)
    windows[0].unit = "cached clips"
    run.train(encoder.videosaur, windows, config.train)
    return encoder.eval()
