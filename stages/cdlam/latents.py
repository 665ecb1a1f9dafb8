"""Extract every video's latent actions with one frozen LAM."""

from worldloom.cdlam.lam import Lam
from worldloom.cdlam.latents import extract_latents
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.cdlam import paths
from worldloom.store.folders import why_skipped, write_skipped
from worldloom.store.sequences import SequenceStore
from worldloom.training.hardware import Hardware


def main(arm: str, seed: str) -> None:
    name = f"{arm}-{seed}"
    if reason := why_skipped(paths.LAMS / name):
        return write_skipped(paths.LATENTS / name, reason)
    lam = Lam.load(paths.LAMS / name)
    videos = SequenceStore(paths.VIDEOS, "episodes")
    extract_latents(lam, videos, paths.LATENTS / name, param("hardware", Hardware))


if __name__ == "__main__":
    run(main, distributed=True)
