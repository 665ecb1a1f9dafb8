"""The work of the stages that fit the program reasoner, and answer with it."""

from pathlib import Path

from worldloom.cjepa.program_answers import program_answers, usual_answers
from worldloom.cjepa.reasoner import ProgramReasoner
from worldloom.cjepa.reasoner_config import ProgramsConfig
from worldloom.cjepa.train_reasoner import NothingToLearnError, train_reasoner
from worldloom.cjepa.vqa_scores import KEY
from worldloom.recipes.reason import paths
from worldloom.store.checkpoints import load_configured
from worldloom.store.folders import staged, why_skipped, write_no_curves, write_skipped
from worldloom.store.questions import read_questions, why_unusable
from worldloom.store.sequences import SequenceStore
from worldloom.training.loop import Run


def fit_reasoner(encoder: str, config: ProgramsConfig, run: Run) -> ProgramReasoner | str:
    """The probes and the parser for one encoder's slots, or why there can be none."""
    slots = SequenceStore(paths.SLOTS / encoder, "slots")
    if unusable := why_unusable(paths.QUESTIONS) or slots.details.get("unusable"):
        return str(unusable)
    questions = read_questions(paths.QUESTIONS, "train", "validation", compact=True)
    annotations = SequenceStore(paths.ANNOTATIONS, "annotations")
    try:
        return train_reasoner(slots, annotations, questions, config, run)
    except NothingToLearnError as error:
        return (
            f"The program reasoner cannot run on encoder {encoder}. {error} "
            "Set reason.vqa.programs to null to use ALOE."
        )


def _fitted(encoder: str, config: ProgramsConfig, run: Run) -> ProgramReasoner | str:
    folder = paths.PROBES / encoder
    if not folder.exists():  # a project whose dvc.yaml has no reason_probes stage
        return fit_reasoner(encoder, config, run)
    return why_unusable(paths.QUESTIONS) or why_skipped(folder) or ProgramReasoner.load(folder)


def answer_by_programs(
    name: str, seed: str, encoder: str, config: ProgramsConfig, run: Run, out: Path
) -> None:
    """Write an arm's or a control's `model` and `answers.parquet`, or `skipped.json`."""
    reasoner = _fitted(encoder, config, run)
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
