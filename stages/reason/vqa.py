"""Answer the held-out questions for one arm or control and seed, by their programs or by ALOE."""

from worldloom.cjepa.vqa import run_vqa
from worldloom.cjepa.vqa_config import VqaConfig
from worldloom.pipeline.params import param
from worldloom.pipeline.seeds import training_seed
from worldloom.pipeline.stage import run
from worldloom.recipes.reason.answering import answer_by_programs
from worldloom.recipes.reason.paths import ARMS, CONTROLS, CURVES, QUESTIONS, ROLLOUTS, SLOTS, VQA
from worldloom.store.folders import read_json, write_skipped
from worldloom.store.sequences import SequenceStore
from worldloom.training.hardware import Hardware
from worldloom.training.loop import Run


def main(name: str, seed: str, encoder: str = "") -> None:
    """An arm names its own encoder; a control is given one."""
    config = param("reason.vqa", VqaConfig)
    out = VQA / f"{name}-{seed}"
    where = Run(
        param("hardware", Hardware), training_seed(name, seed), CURVES / f"vqa/{name}-{seed}"
    )
    encoder = encoder or read_json(ARMS / f"{name}.json")["arm"]["encoder"]
    slots = SequenceStore(SLOTS / encoder, "slots")
    if unusable := slots.details.get("unusable"):
        return write_skipped(out, unusable, where.curves)
    if config.programs:
        return answer_by_programs(name, seed, encoder, config.programs, where, out)
    futures = None
    if name not in CONTROLS:
        futures = SequenceStore(ROLLOUTS / f"{name}-{seed}/futures", "slots")
    run_vqa(QUESTIONS, slots, futures, config, where, out, sees_video=name != "question_only")


if __name__ == "__main__":
    run(main, distributed=True)
