"""Stage 3 of one arm: its bridge, and its world model adapted to the robot's commands."""

from dataclasses import replace

import pandas as pd

from worldloom.cdlam.acwm import Acwm
from worldloom.cdlam.bridge import TrueCommands, load_bridge
from worldloom.cdlam.config import BridgeTraining, VideoTraining
from worldloom.cdlam.train_bridge import explained_variance, fit_true_commands, train_bridge
from worldloom.cdlam.training import adapt_acwm, with_latent_dim
from worldloom.data.store.folders import (
    read_json,
    staged,
    why_skipped,
    write_json,
    write_no_curves,
    write_skipped,
)
from worldloom.data.store.sequences import Joined, SequenceStore
from worldloom.evaluation.latent_actions.few_labels import few_label_scores
from worldloom.pipeline.arms import training_seed
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.cdlam import paths
from worldloom.recipes.cdlam.arms import skipped_as_own
from worldloom.training.hardware import Hardware
from worldloom.training.loop import Run


def fit_bridge(arm: str, seed: str) -> None:
    """Stage 3: fit the bridge from the robot's commands to one arm's latents."""
    name = f"{arm}-{seed}"
    if skipped_as_own(arm, paths.BRIDGES / name, paths.CURVES / "bridge" / name):
        return
    videos = SequenceStore(paths.VIDEOS, "episodes")
    where = Run(
        param("hardware", Hardware), training_seed(arm, seed), paths.CURVES / "bridge" / name
    )
    config = BridgeTraining(**read_json(paths.ARMS / arm / "bridge.json"))
    with staged(paths.BRIDGES / name) as folder:
        if not videos.details["robot"]:
            return write_skipped(folder, paths.NO_STAGE_3, where.curves)
        if why_skipped(paths.LATENTS / name):
            write_no_curves(where.curves)
            data = Joined(videos, SequenceStore(paths.PRETRAINED / seed / "latents", "latents"))
            return fit_true_commands(data, config).save(folder / "model")
        data = Joined(videos, SequenceStore(paths.LATENTS / name, "latents"))
        bridge = train_bridge(data, config, where)
        bridge.save(folder / "model")
        fit = explained_variance(bridge, data)
        fit |= few_label_scores(data, config.few_labels, config.model.context or 0, where.seed)
        table = pd.DataFrame({"episode": data.having("commands", "test"), **fit})
        table.to_parquet(folder / "fit.parquet")


def adapt(arm: str, seed: str) -> None:
    """Stage 3: adapt the world model to the robot's commands, through the frozen bridge."""
    name = f"{arm}-{seed}"
    if skipped_as_own(arm, paths.ADAPTED / name, paths.CURVES / "adapt" / name):
        return
    videos = SequenceStore(paths.VIDEOS, "episodes")
    where = Run(
        param("hardware", Hardware), training_seed(arm, seed), paths.CURVES / "adapt" / name
    )
    if not videos.details["robot"]:
        return write_skipped(paths.ADAPTED / name, paths.NO_STAGE_3, where.curves)
    bridge = load_bridge(paths.BRIDGES / name / "model")
    config = VideoTraining(**read_json(paths.ARMS / arm / "adapt.json"))

    def adapted(steps: int, run: Run) -> Acwm:
        acwm = Acwm.load(paths.ACWMS / name)
        if isinstance(bridge, TrueCommands):
            acwm = with_latent_dim(acwm, bridge.config.latent_dim)
        if steps:
            adapt_acwm(
                acwm, bridge, Joined(videos), config.model_copy(update={"steps": steps}), run
            )
        return acwm

    with staged(paths.ADAPTED / name) as folder:
        (acwm := adapted(config.steps, where)).save(folder, where.seen)
        training = Joined(videos).having("commands", "train")
        windows = sum(
            len(videos.sequence(video, "frames")) - acwm.config.frames for video in training
        )
        effort = {
            "acwm_weights": sum(weight.numel() for weight in acwm.parameters()),
            "adapt_steps": config.steps,
            "adapt_epochs": config.steps * config.batch_size / windows,
        }
        write_json(folder / "effort.json", effort)
        # Each point of the curve gets a whole schedule of its own, as the last one does.
        for steps in read_json(paths.ARMS / arm / "curve.json"):
            shorter = replace(where, curves=where.curves / f"plots/metrics/{steps}_steps")
            adapted(steps, shorter).save(folder / f"after_{steps}")


if __name__ == "__main__":
    run(fit_bridge, adapt, distributed=[adapt])
