"""Fit the program reasoner's probes to one encoder's slots, and its parser to the questions."""

from worldloom.cjepa.vqa_config import VqaConfig
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.reason.answering import fit_reasoner
from worldloom.recipes.reason.paths import CURVES, PROBES
from worldloom.store.folders import staged, write_skipped
from worldloom.training.hardware import Hardware
from worldloom.training.loop import Run


def main(encoder: str) -> None:
    config = param("reason.vqa", VqaConfig).programs
    where = Run(param("hardware", Hardware), param("seed", int), CURVES / "probes" / encoder)
    reasoner = fit_reasoner(encoder, config, where) if config else "ALOE needs no probes."
    if isinstance(reasoner, str):
        with staged(PROBES / encoder) as folder:
            write_skipped(folder, reasoner, where.curves)
    else:
        reasoner.save(PROBES / encoder)


if __name__ == "__main__":
    run(main)
