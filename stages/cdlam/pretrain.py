"""Train the LAM on reconstruction alone, and a world model on it. Every arm starts here."""

import torch

from worldloom.cdlam.latents import extract_latents
from worldloom.cdlam.training import about_videos, fitting_rows, pretrain_lam, train_acwm
from worldloom.data.store.folders import staged
from worldloom.data.store.sequences import Joined, SequenceStore
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.pipeline.systems import configured
from worldloom.recipes.cdlam import paths
from worldloom.training.hardware import Hardware
from worldloom.training.loop import Run


def main(seed: str) -> None:
    videos = SequenceStore(paths.VIDEOS, "episodes")
    hardware = param("hardware", Hardware)
    with staged(paths.PRETRAINED / seed) as folder:
        system = configured("cdlam.pretrain", "lam")
        config = system.settings(param("cdlam.pretrain.lam", dict))
        training = Run(hardware, int(seed), paths.CURVES / "pretrain_lam" / seed)
        torch.manual_seed(training.seed)
        lam = pretrain_lam(system.make(config, about_videos(videos)), Joined(videos), training)
        lam.save(folder / "lam", training.seen)
        extract_latents(lam, videos, folder / "latents", hardware)

        system = configured("cdlam.pretrain", "acwm")
        config = system.settings(param("cdlam.pretrain.acwm", dict))
        training = Run(hardware, int(seed), paths.CURVES / "pretrain_acwm" / seed)
        torch.manual_seed(training.seed)
        data = Joined(videos, SequenceStore(folder / "latents", "latents"))
        acwm = system.make(config, lam).reading(fitting_rows(data, "latents", "latents"))
        del lam  # the published one takes 3 GB
        train_acwm(acwm, data, config.train, training)
        acwm.save(folder / "acwm", training.seen)


if __name__ == "__main__":
    run(main, distributed=[main])
