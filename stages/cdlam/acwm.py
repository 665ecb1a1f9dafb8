"""Stage 2: go on training the world model, on one arm's latents."""

from dataclasses import replace

import torch

from worldloom.cdlam.config import VideoTraining
from worldloom.cdlam.training import fitting_rows, train_acwm
from worldloom.data.store.checkpoints import load_configured
from worldloom.data.store.folders import read_json, why_skipped, write_no_curves
from worldloom.data.store.sequences import Joined, SequenceStore
from worldloom.pipeline.arms import training_seed
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.pipeline.systems import configured_for
from worldloom.recipes.cdlam import paths
from worldloom.recipes.cdlam.arm_models import is_trained, load_acwm, trained_lam
from worldloom.recipes.cdlam.arms import skipped_as_own
from worldloom.training.hardware import Hardware
from worldloom.training.loop import Run


def main(arm: str, seed: str) -> None:
    name = f"{arm}-{seed}"
    curves = paths.CURVES / "acwm" / name
    if skipped_as_own(arm, paths.ACWMS / name, curves):
        return
    pretrained = paths.PRETRAINED / seed
    videos = SequenceStore(paths.VIDEOS, "episodes")
    training = Run(param("hardware", Hardware), training_seed(arm, seed), curves)
    shared = data = Joined(videos, SequenceStore(pretrained / "latents", "latents"))
    if has_latents := not why_skipped(paths.LATENTS / name):
        data = Joined(videos, SequenceStore(paths.LATENTS / name, "latents"))
    if own := read_json(paths.ARMS / arm / "pretrain_acwm.json"):
        system = configured_for(arm, "acwm")
        config = system.settings(own)
        if read_json(paths.ARMS / arm / "own_lam.json"):
            shared = data
        if shared is data and has_latents and is_trained(arm):
            lam = trained_lam(arm, seed)
        else:
            lam = load_configured(pretrained / "lam", "cdlam.pretrain", "lam")
        torch.manual_seed(training.seed)
        acwm = system.make(config, lam).reading(fitting_rows(shared, "latents", "latents"))
        pretraining = replace(training, curves=curves / "plots/metrics/pretrain")
        train_acwm(acwm, shared, config.train, pretraining)
    else:
        acwm = load_acwm(arm, pretrained / "acwm")
    if not has_latents:  # the true commands come in Stage 3
        if not own:
            write_no_curves(curves)
        return acwm.save(paths.ACWMS / name)
    acwm = acwm.reading(*(fitting_rows(rows, "latents", "latents") for rows in (data, shared)))
    train_acwm(acwm, data, VideoTraining(**read_json(paths.ARMS / arm / "acwm.json")), training)
    acwm.save(paths.ACWMS / name, training.seen)


if __name__ == "__main__":
    run(main, distributed=[main])
