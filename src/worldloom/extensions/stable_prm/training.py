"""Training stable PRM: as PRM trains, and then a refit of its transformer, open loop."""

from dataclasses import replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from worldloom.data.store.folders import SCRATCH
from worldloom.data.store.sequences import SequenceStore, write_sequences
from worldloom.extensions.stable_prm.config import StableArm, StablePrmConfig
from worldloom.extensions.stable_prm.model import RefitObjective, StablePrm
from worldloom.pipeline.progress import progress
from worldloom.prm.model import Prm
from worldloom.prm.play import Play
from worldloom.prm.training import train_prm
from worldloom.training.batching import at_once
from worldloom.training.fine_tuning import start_from
from worldloom.training.hardware import Hardware
from worldloom.training.loop import Run

ENCODE_FRAMES = 32  # at once: a whole episode's activations fragment the heap


def _encoded(prm: Prm, play: Play, out: Path, hardware: Hardware) -> Play:
    """The same episodes, with latents in the place of frames."""
    names = list(chain(*play.training.values(), *play.validation.values()))
    videos, actions = (play.store.read_many(names, key) for key in ("frames", "actions"))
    prm.to(hardware.torch_device())
    count = at_once(ENCODE_FRAMES, hardware.torch_device())
    with write_sequences(out, "latents") as writer, hardware.autocast():
        for name, video, taken in zip(
            progress(names, "encoding", "episode"), videos, actions, strict=True
        ):
            blocks = (video[at : at + count] for at in range(0, len(video), count))
            latents = (prm.encode(block).cpu().numpy() for block in blocks)
            writer.add({"name": name}, latents=latents, actions=taken)
    return replace(play, store=SequenceStore(out, "latents"))


def train_stable_prm(arm: StableArm, play: Play, run: Run, start: StablePrm | None = None) -> Prm:
    """A new model, or more training of `start`. A refit with an `init` is all that runs."""
    torch.manual_seed(run.seed)
    remedies = arm.options.remedies()
    config = StablePrmConfig(**arm.model.model_dump(), **play.shape, remedies=remedies)
    prm, refit = start or StablePrm(config), arm.options.refit
    prm.config = prm.config.model_copy(update={"predicts_length": arm.predicts_length()})
    if not (refit and start_from(refit, prm)):
        train_prm(arm, play, run, prm)
    if refit and (refit.init or arm.train.steps):  # with no steps, a checkpoint is only evaluated
        if refit.steps and refit.loss == "absolute" and not refit.init:
            torch.manual_seed(run.seed)  # alike in every process, and after an interruption
            prm.restart_dynamics()  # the cosine loss has let its outputs grow to any length
        with TemporaryDirectory(SCRATCH) as folder:
            encoded = _encoded(prm, play, Path(folder, "latents"), run.hardware)
            refitting = replace(run, curves=run.curves / "plots/metrics/refit", seen={})
            windows = encoded.windows(arm, "latents")
            refitting.train(RefitObjective(prm, refit.context), windows, refit)
    return prm
