"""Train ALOE for one arm or control and seed, and answer the held-out questions."""

from worldloom.cjepa.vqa import VqaConfig, run_vqa
from worldloom.params import param
from worldloom.recipes.reason.paths import ARMS, CONTROLS, CURVES, QUESTIONS, ROLLOUTS, SLOTS, VQA
from worldloom.stage import run
from worldloom.store.folders import read_json
from worldloom.store.sequences import SequenceStore
from worldloom.training.hardware import Hardware
from worldloom.training.loop import Run


def main(name: str, seed: str, encoder: str = "") -> None:
    """An arm names its own encoder; a control is given one."""
    futures = None
    if name not in CONTROLS:
        encoder = read_json(ARMS / f"{name}.json")["arm"]["encoder"]
        futures = SequenceStore(ROLLOUTS / f"{name}-{seed}/futures", "slots")
    run_vqa(
        QUESTIONS,
        SequenceStore(SLOTS / encoder, "slots"),
        futures,
        param("reason.vqa", VqaConfig),
        Run(param("hardware", Hardware), int(seed), CURVES / f"vqa/{name}-{seed}"),
        VQA / f"{name}-{seed}",
        sees_video=name != "question_only",
    )


if __name__ == "__main__":
    run(main, shared=True)
