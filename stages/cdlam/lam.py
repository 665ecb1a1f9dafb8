"""Stage 1 of one arm: its LAM, and that LAM's latents."""

from worldloom.cdlam.debiasing import debias_lam, debiasing_videos
from worldloom.cdlam.latents import extract_latents
from worldloom.cdlam.training import spread_pairs
from worldloom.data.store.checkpoints import load_configured, load_one_of
from worldloom.data.store.folders import read_json, staged, why_skipped, write_json, write_skipped
from worldloom.data.store.sequences import Joined, SequenceStore
from worldloom.extensions.planted_bias import PLANTED, with_planted_bias
from worldloom.pipeline.arms import training_seed
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.pipeline.systems import configured
from worldloom.recipes.cdlam import paths
from worldloom.recipes.cdlam.arms import Stage1
from worldloom.training.hardware import Hardware
from worldloom.training.loop import Run


def debias(arm: str, seed: str) -> None:
    """Fine-tune the pretrained LAM on the arm's objective."""
    name = f"{arm}-{seed}"
    if not (settings := read_json(paths.ARMS / arm / "lam.json")):
        return write_skipped(paths.LAMS / name, paths.NO_LAM, paths.CURVES / "lam" / name)
    data = Joined(
        SequenceStore(paths.VIDEOS, "episodes"),
        SequenceStore(paths.MASKS, "masks"),
        SequenceStore(paths.VERBS, "primitives"),
    )
    lam = load_configured(paths.PRETRAINED / seed / "lam", "cdlam.pretrain", "lam")
    config = Stage1(**settings)
    hardware = param("hardware", Hardware)
    training = Run(hardware, training_seed(arm, seed), paths.CURVES / "lam" / name)
    debias_lam(lam, data, config, training)
    if config.planted_bias:
        lam.to(hardware.torch_device())
        lam = with_planted_bias(lam, spread_pairs(data), config.planted_bias)
    pairs = sum(
        len(data.sequence(video, "masks")) - 1
        for video in debiasing_videos(data, config, training.seed)
    )
    with staged(paths.LAMS / name) as folder:
        lam.save(folder, training.seen)
        epochs = config.train.steps * config.train.batch_size / pairs
        effort = {"debiasing_pairs": pairs, "debiasing_epochs": epochs}
        write_json(
            folder / "effort.json", effort | {"debiasing_videos_seen": training.seen[""]["seen"]}
        )


def label(arm: str, seed: str) -> None:
    """Extract every video's latent actions with the frozen LAM."""
    name = f"{arm}-{seed}"
    if reason := why_skipped(paths.LAMS / name):
        return write_skipped(paths.LATENTS / name, reason)
    kinds = configured("cdlam.pretrain", "lam").models()
    lam = load_one_of(paths.LAMS / name, *kinds, *PLANTED.values())
    videos = SequenceStore(paths.VIDEOS, "episodes")
    extract_latents(lam, videos, paths.LATENTS / name, param("hardware", Hardware))


if __name__ == "__main__":
    run(debias, label, distributed=[debias, label])
