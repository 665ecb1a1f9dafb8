"""Answer the held-out questions with no predictor: from the question alone, and the video."""

from worldloom.extensions.reasoner.config import AnsweringConfig
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.reason.answering import write_answers
from worldloom.recipes.reason.paths import CONTROLS
from worldloom.training.hardware import Hardware


def main(seed: str, encoder: str) -> None:
    config, hardware = param("reason.vqa", AnsweringConfig), param("hardware", Hardware)
    for control in CONTROLS:
        write_answers(control, seed, encoder, config, hardware)


if __name__ == "__main__":
    run(main, distributed=[main])
