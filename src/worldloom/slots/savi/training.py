"""Training SAVi on clips of pixels."""

import torch

from worldloom.slots.encoder import Fitting
from worldloom.slots.savi.encoder import Savi, SaviSettings
from worldloom.training.loop import Run
from worldloom.training.resizing import Resized
from worldloom.training.windows import window_batches


def fit_savi(settings: SaviSettings, job: Fitting) -> Savi:
    run = Run(job.hardware, job.seed, job.curves)
    torch.manual_seed(run.seed)
    savi = Savi(settings.savi)
    small = Resized(settings.savi.image_size, job.episodes)
    batches = window_batches(small, ["frames"], settings.savi.clip_frames, 1, settings.train, run)
    run.train(savi, batches, settings.train)
    return savi
