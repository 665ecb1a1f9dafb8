"""Stage 1 of one arm: its LAM, and that LAM's latents."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from worldloom.cdlam.debiasing import debias_lam, debiasing_videos
from worldloom.cdlam.lam import BaseLam
from worldloom.cdlam.latents import extract_latents
from worldloom.cdlam.training import about_videos, pretrain_lam, spread_pairs
from worldloom.data.store.checkpoints import load_one_of
from worldloom.data.store.folders import (
    read_json,
    staged,
    why_skipped,
    write_json,
    write_no_curves,
    write_skipped,
)
from worldloom.data.store.parts import write_in_parts
from worldloom.data.store.sequences import Joined, SequenceStore, SequenceWriter, evenly_spread
from worldloom.extensions.planted_bias import with_planted_bias
from worldloom.pipeline import processes
from worldloom.pipeline.arms import training_seed
from worldloom.pipeline.params import param
from worldloom.pipeline.progress import Bar
from worldloom.pipeline.stage import run
from worldloom.pipeline.systems import configured_for
from worldloom.recipes.cdlam import paths
from worldloom.recipes.cdlam.arm_models import Decoded, fixed_lam, is_trained, trained_lam
from worldloom.recipes.cdlam.arms import Stage1
from worldloom.training.hardware import Hardware
from worldloom.training.loop import Run

FITTING_VIDEOS = 32  # on which a control finds its axes


def _fit_fixed(arm: str, name: str, videos: SequenceStore) -> None:
    """Stage 1 has no weights to train."""
    names, decoded = videos.names("train"), Decoded(videos)
    with staged(paths.LAMS / name) as folder:
        if not processes.rank():
            some = evenly_spread(names, FITTING_VIDEOS)
            fixed_lam(arm, param("hardware", Hardware)).fit(map(decoded.frames, some), folder)
            write_json(folder / "effort.json", {})
    write_no_curves(paths.CURVES / "lam" / name)


def _pretrained(arm: str, seed: str, videos: SequenceStore, training: Run) -> BaseLam:
    system = configured_for(arm, "lam")
    if not (own := read_json(paths.ARMS / arm / "own_lam.json")):
        lam: BaseLam = load_one_of(paths.PRETRAINED / seed / "lam", *system.models())
        return lam
    torch.manual_seed(training.seed)
    pretraining = replace(training, curves=training.curves / "plots/metrics/pretrain")
    objective = system.make(system.settings(own), about_videos(videos))
    return pretrain_lam(objective, Joined(videos), pretraining)


def debias(arm: str, seed: str) -> None:
    """Fine-tune the pretrained LAM on the arm's objective."""
    name = f"{arm}-{seed}"
    if not (settings := read_json(paths.ARMS / arm / "lam.json")):
        return write_skipped(paths.LAMS / name, paths.NO_LAM, paths.CURVES / "lam" / name)
    videos = SequenceStore(paths.VIDEOS, "episodes")
    if not is_trained(arm):
        return _fit_fixed(arm, name, videos)
    data = Joined(
        videos, SequenceStore(paths.MASKS, "masks"), SequenceStore(paths.VERBS, "primitives")
    )
    config = Stage1(**settings)
    hardware = param("hardware", Hardware)
    training = Run(hardware, training_seed(arm, seed), paths.CURVES / "lam" / name)
    lam = _pretrained(arm, seed, videos, training)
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
    videos = SequenceStore(paths.VIDEOS, "episodes")
    hardware = param("hardware", Hardware)
    if is_trained(arm):
        return extract_latents(trained_lam(arm, seed), videos, paths.LATENTS / name, hardware)
    lam, decoded = fixed_lam(arm, hardware), Decoded(videos)
    lam.restore(paths.LAMS / name)

    def write(writer: SequenceWriter, names: Sequence[str], bar: Bar) -> None:
        for video in names:
            latents = lam.latents(decoded.records[video], decoded.frames(video))
            writer.add({"name": video}, latents=latents)
            bar.update()

    write_in_parts(paths.LATENTS / name, "latents", videos.names(), write, "latent actions")


if __name__ == "__main__":
    run(debias, label, distributed=[debias, label])
