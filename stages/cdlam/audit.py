"""Measure what one LAM's latents respond to."""

from worldloom.cdlam.audit import AuditConfig, audit
from worldloom.cdlam.lam import Lam
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.cdlam import paths
from worldloom.recipes.cdlam.arms import skipped_as_own
from worldloom.store.folders import staged
from worldloom.store.sequences import Joined, SequenceStore
from worldloom.training.hardware import Hardware


def main(arm: str, seed: str) -> None:
    name = f"{arm}-{seed}"
    if skipped_as_own(arm, paths.AUDITS / name):
        return
    data = Joined(SequenceStore(paths.VIDEOS, "episodes"), SequenceStore(paths.VERBS, "primitives"))
    hardware = param("hardware", Hardware)
    lam = Lam.load(paths.LAMS / name).to(hardware.torch_device())
    with staged(paths.AUDITS / name) as folder, hardware.autocast():
        audit(lam, data, param("cdlam.audit", AuditConfig)).to_parquet(folder / "audit.parquet")


if __name__ == "__main__":
    run(main)
