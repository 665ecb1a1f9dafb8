"""Training VideoSAUR on cached features, and SAVi on clips of pixels."""

import torch

from worldloom.data.store.sequences import Joined, SequenceStore
from worldloom.encoders.base import Fitting
from worldloom.encoders.config import SaviSettings, VideoSaurSettings
from worldloom.encoders.feature_cache import videosaur_part
from worldloom.encoders.features import PatchFeatures
from worldloom.encoders.savi import Savi
from worldloom.encoders.videosaur import SlotEncoder, SlotEncoderConfig
from worldloom.training.fine_tuning import start_from
from worldloom.training.loop import Run
from worldloom.training.windows import split_windows


def fit_videosaur(settings: VideoSaurSettings, job: Fitting) -> SlotEncoder:
    """Train on the clips that `cache_features` wrote. With no steps, there are none."""
    run = Run(job.hardware, job.seed, job.curves, job.seen)
    if init := settings.train.init:
        config = {"features": init.stored.config["features"], "model": settings.model}
        encoder = SlotEncoder(SlotEncoderConfig.model_validate(config))
        start_from(settings.train, encoder, videosaur_part(init))
    else:
        features = PatchFeatures.load(job.features / "model")
        torch.manual_seed(run.seed)
        encoder = SlotEncoder(SlotEncoderConfig(features=features.config, model=settings.model))
        encoder.features = features
    if not settings.train.steps:
        return encoder.eval()
    clips = Joined(SequenceStore(job.features / "clips", "features"))
    sequences = ["features", "affinity"]
    windows = split_windows(clips, sequences, settings.model.clip_frames)
    windows[0].unit = "cached clips"
    run.train(encoder.videosaur, windows, settings.train)
    return encoder.eval()


def fit_savi(settings: SaviSettings, job: Fitting) -> Savi:
    run = Run(job.hardware, job.seed, job.curves, job.seen)
    torch.manual_seed(run.seed)
    savi = Savi(settings.savi)
    start_from(settings.train, savi)
    config = settings.savi
    clips = split_windows(
        Joined(job.episodes), ["frames"], config.clip_frames, 1, config.image_size
    )
    run.train(savi, clips, settings.train)
    return savi
