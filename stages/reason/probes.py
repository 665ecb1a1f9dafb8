"""Fit the program reasoner's probes to one encoder's slots, and its parser to the questions."""

from worldloom.data.store.folders import staged, write_skipped
from worldloom.data.store.questions import read_questions, why_unusable
from worldloom.data.store.sequences import SequenceStore
from worldloom.extensions.reasoner.config import AnsweringConfig, ProgramsConfig
from worldloom.extensions.reasoner.model import ProgramReasoner
from worldloom.extensions.reasoner.training import NothingToLearnError, train_reasoner
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.reason import paths
from worldloom.training.hardware import Hardware
from worldloom.training.loop import Run


def fit_reasoner(encoder: str, config: ProgramsConfig, training: Run) -> ProgramReasoner | str:
    """The probes and the parser for one encoder's slots, or why there can be none."""
    slots = SequenceStore(paths.SLOTS / encoder, "slots")
    if unusable := why_unusable(paths.QUESTIONS) or slots.details.get("unusable"):
        return str(unusable)
    questions = read_questions(paths.QUESTIONS, "train", "validation", compact=True)
    annotations = SequenceStore(paths.ANNOTATIONS, "annotations")
    try:
        return train_reasoner(slots, annotations, questions, config, training)
    except NothingToLearnError as error:
        return (
            f"The program reasoner cannot run on encoder {encoder}. {error} "
            "Set reason.vqa.programs to null to use ALOE."
        )


def main(encoder: str) -> None:
    config = param("reason.vqa", AnsweringConfig).programs
    training = Run(
        param("hardware", Hardware), param("seed", int), paths.CURVES / "probes" / encoder
    )
    reasoner = fit_reasoner(encoder, config, training) if config else "ALOE needs no probes."
    if isinstance(reasoner, str):
        with staged(paths.PROBES / encoder) as folder:
            write_skipped(folder, reasoner, training.curves)
    else:
        reasoner.save(paths.PROBES / encoder)


if __name__ == "__main__":
    run(main)
