"""Train the LAM on reconstruction alone, and a world model on it. Every arm starts here."""

from worldloom.cdlam import training
from worldloom.cdlam.config import AcwmPretraining, LamPretraining
from worldloom.cdlam.latents import extract_latents
from worldloom.data.store.folders import staged
from worldloom.data.store.sequences import Joined, SequenceStore
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.cdlam import paths
from worldloom.training.hardware import Hardware
from worldloom.training.loop import Run


def main(seed: str) -> None:
    videos = SequenceStore(paths.VIDEOS, "episodes")
    hardware = param("hardware", Hardware)
    with staged(paths.PRETRAINED / seed) as folder:
        lam_config = param("cdlam.pretrain.lam", LamPretraining)
        where = Run(hardware, int(seed), paths.CURVES / "pretrain_lam" / seed)
        lam = training.pretrain_lam(videos, lam_config, where)
        lam.save(folder / "lam", where.seen)
        extract_latents(lam, videos, folder / "latents", hardware)

        config = param("cdlam.pretrain.acwm", AcwmPretraining)
        acwm = training.new_acwm(config, lam, int(seed))
        data = Joined(videos, SequenceStore(folder / "latents", "latents"))
        where = Run(hardware, int(seed), paths.CURVES / "pretrain_acwm" / seed)
        training.train_acwm(acwm, data, config.train, where)
        acwm.save(folder / "acwm", where.seen)


if __name__ == "__main__":
    run(main, distributed=[main])
