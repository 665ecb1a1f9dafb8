"""Measure what one LAM's latents respond to."""

from worldloom.cdlam.audit import audit
from worldloom.cdlam.lam import Lam
from worldloom.cdlam.lam_config import AuditConfig
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.cdlam import paths
from worldloom.store.folders import staged, why_skipped, write_skipped
from worldloom.store.sequences import Joined, SequenceStore
from worldloom.training.hardware import Hardware


def main(arm: str, seed: str) -> None:
    name = f"{arm}-{seed}"
    if reason := why_skipped(paths.LAMS / name):
        return write_skipped(paths.AUDITS / name, reason)
    data = Joined(SequenceStore(paths.VIDEOS, "episodes"), SequenceStore(paths.VERBS, "primitives"))
    hardware = param("hardware", Hardware)
    lam = Lam.load(paths.LAMS / name).to(hardware.torch_device())
    with staged(paths.AUDITS / name) as folder, hardware.autocast():
        audit(lam, data, param("cdlam.audit", AuditConfig)).to_parquet(folder / "audit.parquet")


if __name__ == "__main__":
    run(main)
