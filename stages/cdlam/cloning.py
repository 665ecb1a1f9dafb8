"""Clone a policy from each arm's labels, from the few true ones and from all, and run each."""

import numpy as np
import pandas as pd

from worldloom.data.store.folders import staged, why_skipped, write_skipped
from worldloom.data.store.sequences import Joined, SequenceStore
from worldloom.data.worlds.tabletop.dataset import TabletopConfig
from worldloom.data.worlds.tabletop.reaching import REACHED, Reach
from worldloom.evaluation.latent_actions.cloning import (
    cloned,
    estimated_labels,
    final_distances,
    true_labels,
)
from worldloom.evaluation.latent_actions.cloning_config import CloningConfig
from worldloom.evaluation.latent_actions.few_labels import FewLabelled
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.cdlam import paths
from worldloom.recipes.cdlam.corpus import is_simulated
from worldloom.training.hardware import Hardware
from worldloom.training.loop import Run

STREAM = 3  # of the world's random numbers, after those of its bodies and of the ranked policies


def main(seed: str) -> None:
    config = param("cdlam.cloning", CloningConfig | None)
    world = param("cdlam.world", TabletopConfig)
    videos = SequenceStore(paths.VIDEOS, "episodes")
    if not (
        config and config.scenes and is_simulated(videos, param("cdlam.sources", dict), world.fps)
    ):
        return write_skipped(paths.CLONED / seed, paths.NO_CLONING)
    data = Joined(videos)
    names = data.having("commands", "train")
    few = FewLabelled(config.labelled_episodes, int(seed), videos).having("commands", "train")
    labels = {paths.FEW_LABELS: true_labels(data, few), paths.TRUE_LABELS: true_labels(data, names)}
    for arm in param("cdlam.arms", dict):
        if not why_skipped(latents := paths.LATENTS / f"{arm}-{seed}"):
            labels[arm] = estimated_labels(
                Joined(videos, SequenceStore(latents, "latents")), names, few
            )
    tables = []
    with staged(paths.CLONED / seed) as folder:
        for teacher, commands in labels.items():
            training = Run(param("hardware", Hardware), int(seed), folder / "curves" / teacher)
            policy = cloned(data, commands, config.train, training)
            streams = np.random.default_rng([param("seed", int), STREAM]).spawn(config.scenes)
            scenes = [Reach(world.nuisance_of("robot"), world.size, rng) for rng in streams]
            found = final_distances(
                policy, scenes, tuple(videos.details["size"]), videos.details["fit"]
            )
            episodes = [f"goal {number}" for number in range(len(scenes))]
            tables.append(pd.DataFrame({"labels": teacher, "episode": episodes, "distance": found}))
        table = pd.concat(tables).assign(success=lambda rows: rows.distance < REACHED)
        table.to_parquet(folder / "trials.parquet", index=False)


if __name__ == "__main__":
    run(main)
