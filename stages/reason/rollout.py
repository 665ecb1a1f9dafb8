"""Measure one predictor's error, and roll the videos that have questions on past their end."""

from worldloom.cjepa.predictor import Predictor
from worldloom.cjepa.rollout import RolloutConfig, horizon_errors, write_futures
from worldloom.params import param
from worldloom.recipes.reason.paths import ARMS, PREDICTORS, QUESTIONS, ROLLOUTS, SLOTS
from worldloom.stage import run
from worldloom.store.folders import read_json, staged
from worldloom.store.questions import read_questions
from worldloom.store.sequences import SequenceStore
from worldloom.training.hardware import Hardware


def main(name: str, seed: str) -> None:
    config, hardware = param("reason.rollout", RolloutConfig), param("hardware", Hardware)
    slots = SequenceStore(SLOTS / read_json(ARMS / f"{name}.json")["arm"]["encoder"], "slots")
    predictor = Predictor.load(PREDICTORS / f"{name}-{seed}").to(hardware.torch_device())
    asked_about = [
        video
        for video in read_questions(QUESTIONS)[0].episode.unique()
        if slots.has(video, "slots")
    ]
    with staged(ROLLOUTS / f"{name}-{seed}") as folder, hardware.autocast():
        horizon_errors(predictor, slots, config).to_parquet(folder / "errors.parquet", index=False)
        write_futures(predictor, slots, asked_about, config.frames, folder / "futures")


if __name__ == "__main__":
    run(main)
