"""Stage 2: go on training the world model, on one arm's latents."""

from dataclasses import replace

from worldloom.cdlam.acwm import Acwm
from worldloom.cdlam.config import AcwmPretraining, VideoTraining
from worldloom.cdlam.lam import Lam
from worldloom.cdlam.training import new_acwm, train_acwm
from worldloom.data.store.folders import read_json, why_skipped, write_no_curves
from worldloom.data.store.sequences import Joined, SequenceStore
from worldloom.pipeline.arms import training_seed
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.cdlam import paths
from worldloom.recipes.cdlam.arms import skipped_as_own
from worldloom.training.hardware import Hardware
from worldloom.training.loop import Run


def main(arm: str, seed: str) -> None:
    name = f"{arm}-{seed}"
    if skipped_as_own(arm, paths.ACWMS / name, paths.CURVES / "acwm" / name):
        return
    pretrained = paths.PRETRAINED / seed
    videos = SequenceStore(paths.VIDEOS, "episodes")
    where = Run(param("hardware", Hardware), training_seed(arm, seed), paths.CURVES / "acwm" / name)
    if own := read_json(paths.ARMS / arm / "pretrain_acwm.json"):
        config = AcwmPretraining(**own)
        acwm = new_acwm(config, Lam.load(pretrained / "lam"), where.seed)
        pretraining = replace(where, curves=where.curves / "plots/metrics/pretrain")
        train_acwm(
            acwm,
            Joined(videos, SequenceStore(pretrained / "latents", "latents")),
            config.train,
            pretraining,
        )
    else:
        acwm = Acwm.load(pretrained / "acwm")
    if why_skipped(paths.LATENTS / name):  # the true commands come in Stage 3
        if not own:
            write_no_curves(where.curves)
        return acwm.save(paths.ACWMS / name)
    data = Joined(videos, SequenceStore(paths.LATENTS / name, "latents"))
    train_acwm(acwm, data, VideoTraining(**read_json(paths.ARMS / arm / "acwm.json")), where)
    acwm.save(paths.ACWMS / name, where.seen)


if __name__ == "__main__":
    run(main, distributed=[main])
