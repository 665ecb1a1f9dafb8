"""Training SAVi on clips of pixels."""

import torch

from worldloom.slots.encoder import Fitting
from worldloom.slots.savi.config import SaviSettings
from worldloom.slots.savi.encoder import Savi
from worldloom.store.sequences import Joined
from worldloom.training.loop import Run
from worldloom.training.windows import split_windows


def fit_savi(settings: SaviSettings, job: Fitting) -> Savi:
    run = Run(job.hardware, job.seed, job.curves, job.seen)
    torch.manual_seed(run.seed)
    savi = Savi(settings.savi)
    config = settings.savi
    cache_mb = run.hardware.cache_mb
    clips = split_windows(
        Joined(job.episodes), ["frames"], config.clip_frames, 1, cache_mb, config.image_size
    )
    run.train(savi, clips, settings.train)
    return savi
