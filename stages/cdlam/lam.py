"""Stage 1 of one arm: its LAM, and that LAM's latents."""

from worldloom.cdlam.config import Debiasing
from worldloom.cdlam.debiasing import debias_lam, debiasing_videos
from worldloom.cdlam.lam import Lam
from worldloom.cdlam.latents import extract_latents
from worldloom.data.store.folders import read_json, staged, why_skipped, write_json, write_skipped
from worldloom.data.store.sequences import Joined, SequenceStore
from worldloom.pipeline.arms import training_seed
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.cdlam import paths
from worldloom.training.hardware import Hardware
from worldloom.training.loop import Run


def debias(arm: str, seed: str) -> None:
    """Stage 1: fine-tune the LAM on one arm's objective."""
    name = f"{arm}-{seed}"
    if not (settings := read_json(paths.ARMS / arm / "lam.json")):
        return write_skipped(paths.LAMS / name, paths.NO_LAM, paths.CURVES / "lam" / name)
    data = Joined(
        SequenceStore(paths.VIDEOS, "episodes"),
        SequenceStore(paths.MASKS, "masks"),
        SequenceStore(paths.VERBS, "primitives"),
    )
    lam = Lam.load(paths.PRETRAINED / seed / "lam")
    config = Debiasing(**settings)
    where = Run(param("hardware", Hardware), training_seed(arm, seed), paths.CURVES / "lam" / name)
    debias_lam(lam, data, config, where)
    pairs = sum(
        len(data.sequence(video, "masks")) - 1
        for video in debiasing_videos(data, config, where.seed)
    )
    with staged(paths.LAMS / name) as folder:
        lam.save(folder, where.seen)
        epochs = config.train.steps * config.train.batch_size / pairs
        effort = {"debiasing_pairs": pairs, "debiasing_epochs": epochs}
        write_json(
            folder / "effort.json", effort | {"debiasing_videos_seen": where.seen[""]["seen"]}
        )


def label(arm: str, seed: str) -> None:
    """Extract every video's latent actions with one frozen LAM."""
    name = f"{arm}-{seed}"
    if reason := why_skipped(paths.LAMS / name):
        return write_skipped(paths.LATENTS / name, reason)
    lam = Lam.load(paths.LAMS / name)
    videos = SequenceStore(paths.VIDEOS, "episodes")
    extract_latents(lam, videos, paths.LATENTS / name, param("hardware", Hardware))


if __name__ == "__main__":
    run(debias, label, distributed=[debias, label])
