"""Stage 3 of one arm: its bridge, and its world model adapted to the robot's commands."""

from dataclasses import replace

import pandas as pd

from worldloom.cdlam.acwm import BaseAcwm
from worldloom.cdlam.config import BridgeTraining, VideoTraining
from worldloom.cdlam.train_bridge import about_robot, bridge_pairs, explained_variance, train_bridge
from worldloom.cdlam.training import adapt_acwm, fitting_rows
from worldloom.data.store.folders import (
    read_json,
    staged,
    why_skipped,
    write_json,
    write_no_curves,
    write_skipped,
)
from worldloom.data.store.sequences import Joined, SequenceStore
from worldloom.evaluation.latent_actions.few_labels import FewLabelled, few_label_scores
from worldloom.extensions.true_commands import (
    TrueCommands,
    fit_true_commands,
    load_bridge,
)
from worldloom.pipeline.arms import training_seed
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.cdlam import paths
from worldloom.recipes.cdlam.arm_models import load_acwm
from worldloom.recipes.cdlam.arms import skipped_as_own
from worldloom.training.hardware import Hardware
from worldloom.training.loop import Run


def _run(arm: str, seed: str, step: str) -> Run:
    curves = paths.CURVES / step / f"{arm}-{seed}"
    return Run(param("hardware", Hardware), training_seed(arm, seed), curves)


def _labelled(arm: str, seed: str, *more: SequenceStore) -> Joined:
    """The videos, of which only `robot_episodes` training ones may have commands."""
    count = read_json(paths.ARMS / arm / "robot_episodes.json")
    return FewLabelled(count, int(seed), SequenceStore(paths.VIDEOS, "episodes"), *more)


def _true_commands(arm: str, seed: str, config: BridgeTraining) -> TrueCommands:
    """The ceiling has no LAM of its own, so grasps and releases are the pretrained one's."""
    store = SequenceStore(paths.PRETRAINED / seed / "latents", "latents")
    data = _labelled(arm, seed, store)
    commands, latents = bridge_pairs(data, "train", config)
    grips = latents[:, -1] if store.details["learned_dim"] < latents.shape[1] else None
    return fit_true_commands(commands, grips, about_robot(data))


def fit_bridge(arm: str, seed: str) -> None:
    """Fit the bridge from the robot's commands to the arm's latents."""
    name = f"{arm}-{seed}"
    if skipped_as_own(arm, paths.BRIDGES / name, paths.CURVES / "bridge" / name):
        return
    videos = SequenceStore(paths.VIDEOS, "episodes")
    training = _run(arm, seed, "bridge")
    config = BridgeTraining(**read_json(paths.ARMS / arm / "bridge.json"))
    with staged(paths.BRIDGES / name) as folder:
        if not videos.details["robot"]:
            return write_skipped(folder, paths.NO_STAGE_3, training.curves)
        if why_skipped(paths.LATENTS / name):
            write_no_curves(training.curves)
            return _true_commands(arm, seed, config).save(folder / "model")
        data = _labelled(arm, seed, SequenceStore(paths.LATENTS / name, "latents"))
        bridge = train_bridge(data, config, training)
        bridge.save(folder / "model")
        fit = explained_variance(bridge, data)
        fit |= few_label_scores(
            Joined(*data.stores), config.few_labels, config.model.context or 0, training.seed
        )
        table = pd.DataFrame({"episode": data.having("commands", "test"), **fit})
        table.to_parquet(folder / "fit.parquet")


def adapt(arm: str, seed: str) -> None:
    """Adapt the world model to the robot's commands, through the frozen bridge."""
    name = f"{arm}-{seed}"
    if skipped_as_own(arm, paths.ADAPTED / name, paths.CURVES / "adapt" / name):
        return
    videos = SequenceStore(paths.VIDEOS, "episodes")
    training = _run(arm, seed, "adapt")
    if not videos.details["robot"]:
        return write_skipped(paths.ADAPTED / name, paths.NO_STAGE_3, training.curves)
    bridge = load_bridge(paths.BRIDGES / name / "model")
    config = VideoTraining(**read_json(paths.ARMS / arm / "adapt.json"))
    data = _labelled(arm, seed)

    def adapted(steps: int, run: Run) -> BaseAcwm:
        acwm = load_acwm(arm, paths.ACWMS / name)
        if isinstance(bridge, TrueCommands):
            both = _labelled(
                arm, seed, SequenceStore(paths.PRETRAINED / seed / "latents", "latents")
            )
            commands, latents = (
                fitting_rows(both, key, "commands") for key in ("commands", "latents")
            )
            acwm = acwm.reading(bridge(commands).numpy(), latents)
        adapt_acwm(acwm, bridge, data, config.model_copy(update={"steps": steps}), run)
        return acwm

    with staged(paths.ADAPTED / name) as folder:
        (acwm := adapted(config.steps, training)).save(folder, training.seen)
        names = data.having("commands", "train")
        windows = sum(len(videos.sequence(video, "frames")) - acwm.config.frames for video in names)
        effort = {
            "acwm_weights": sum(weight.numel() for weight in acwm.parameters()),
            "robot_episodes": len(names),
            "adapt_steps": config.steps,
            "adapt_epochs": config.steps * config.batch_size / windows,
        }
        write_json(folder / "effort.json", effort)
        # Each point of the curve gets a whole schedule of its own, as the last one does.
        for steps in read_json(paths.ARMS / arm / "curve.json"):
            shorter = replace(training, curves=training.curves / f"plots/metrics/{steps}_steps")
            adapted(steps, shorter).save(folder / f"after_{steps}")


if __name__ == "__main__":
    run(fit_bridge, adapt, distributed=[adapt])
