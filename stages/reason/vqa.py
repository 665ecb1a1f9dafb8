"""Test one predictor: roll it out, and answer questions with what it foresees."""

from worldloom.data.store.checkpoints import load_configured
from worldloom.data.store.folders import read_json, staged, write_skipped
from worldloom.data.store.questions import read_questions
from worldloom.data.store.sequences import SequenceStore
from worldloom.evaluation.interventions import influences, removal_errors
from worldloom.evaluation.slot_rollouts import horizon_errors, pixel_errors, write_futures
from worldloom.extensions.reasoner.config import AnsweringConfig
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.predictors.config import RolloutConfig
from worldloom.recipes.reason import paths
from worldloom.recipes.reason.answering import write_answers
from worldloom.training.hardware import Hardware


def roll_out(name: str, seed: str) -> None:
    """Measure one predictor's error, and roll the videos that have questions on past their end."""
    config = param("reason.rollout", RolloutConfig)
    hardware = param("hardware", Hardware)
    encoder = read_json(paths.ARMS / f"{name}.json")["arm"]["encoder"]
    slots = SequenceStore(paths.SLOTS / encoder, "slots")
    out = paths.ROLLOUTS / f"{name}-{seed}"
    if unusable := slots.details.get("unusable"):
        write_skipped(out / "futures", unusable)
        return write_skipped(out, unusable)
    objects = SequenceStore(paths.OBJECTS / encoder, "objects")
    predictor = load_configured(paths.PREDICTORS / f"{name}-{seed}", "reason.arms", name)
    predictor.to(hardware.torch_device())
    videos = read_questions(paths.QUESTIONS, columns=["episode"], compact=True).episode.unique()
    asked_about = [video for video in videos if slots.has(video, "slots")]
    with staged(out) as folder:
        # In 32 bits: an influence is a small difference between two predictions.
        influences(predictor, slots, objects).to_parquet(folder / "influences.parquet")
        with hardware.autocast():
            removal_errors(predictor, slots, objects, config.frames).to_parquet(
                folder / "removals.parquet"
            )
            pixel_errors(predictor, slots, objects, config).to_parquet(folder / "pixels.parquet")
            horizon_errors(predictor, slots, config).to_parquet(folder / "errors.parquet")
            write_futures(predictor, slots, asked_about, config.frames, folder / "futures")


def answer(name: str, seed: str) -> None:
    encoder = read_json(paths.ARMS / f"{name}.json")["arm"]["encoder"]
    write_answers(
        name, seed, encoder, param("reason.vqa", AnsweringConfig), param("hardware", Hardware)
    )


if __name__ == "__main__":
    run(roll_out, answer, distributed=[answer])
