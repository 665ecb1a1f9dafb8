"""Answering the held-out questions for one arm or control, by their programs or by ALOE."""

from pathlib import Path

from worldloom.data.store.checkpoints import load_configured
from worldloom.data.store.folders import staged, why_skipped, write_no_curves, write_skipped
from worldloom.data.store.questions import read_questions, why_unusable
from worldloom.data.store.sequences import SequenceStore
from worldloom.extensions.reasoner.config import AnsweringConfig
from worldloom.extensions.reasoner.model import ProgramReasoner, program_answers, usual_answers
from worldloom.pipeline.arms import training_seed
from worldloom.recipes.reason import paths
from worldloom.training.hardware import Hardware
from worldloom.training.loop import Run
from worldloom.vqa.scores import KEY
from worldloom.vqa.training import run_vqa


def _answer_by_programs(name: str, seed: str, encoder: str, run: Run, out: Path) -> None:
    """Write an arm's or a control's `model` and `answers.parquet`, or `skipped.json`."""
    probes = paths.PROBES / encoder
    reasoner = why_unusable(paths.QUESTIONS) or why_skipped(probes) or ProgramReasoner.load(probes)
    write_no_curves(run.curves)
    with staged(out) as folder:
        if isinstance(reasoner, str):
            print(f"No question answering: {reasoner}")
            return write_skipped(folder, reasoner)
        slots = SequenceStore(paths.SLOTS / encoder, "slots")
        held_out = read_questions(paths.QUESTIONS, "test", "unanswered")
        held_out = held_out[held_out.episode.isin(slots.names())]
        if name == "question_only":
            given = usual_answers(read_questions(paths.QUESTIONS, "train"), held_out)
        else:
            if name not in paths.CONTROLS:
                predictor = load_configured(
                    paths.PREDICTORS / f"{name}-{seed}", "reason.arms", name
                )
                reasoner.imagine_with(predictor)
            reasoner.save(folder / "model")
            given = program_answers(reasoner.to(run.hardware.torch_device()), held_out, slots)
        held_out[KEY].assign(given=given).to_parquet(folder / "answers.parquet", index=False)


def write_answers(
    name: str, seed: str, encoder: str, config: AnsweringConfig, hardware: Hardware
) -> None:
    """For the arm or control of that `name`, on the slots of `encoder`."""
    out = paths.VQA / f"{name}-{seed}"
    run = Run(hardware, training_seed(name, seed), paths.CURVES / f"vqa/{name}-{seed}")
    slots = SequenceStore(paths.SLOTS / encoder, "slots")
    if unusable := slots.details.get("unusable"):
        return write_skipped(out, unusable, run.curves)
    if config.programs:
        return _answer_by_programs(name, seed, encoder, run, out)
    futures = None
    if name not in paths.CONTROLS:
        futures = SequenceStore(paths.ROLLOUTS / f"{name}-{seed}/futures", "slots")
    run_vqa(paths.QUESTIONS, slots, futures, config, run, out, sees_video=name != "question_only")
