"""Extract every video's slots with one frozen encoder."""

from worldloom.params import param
from worldloom.perception.encoders import load_segmenter
from worldloom.perception.extraction import extract_slots
from worldloom.recipes.reason.paths import ENCODERS, EPISODES, SLOTS
from worldloom.stage import run
from worldloom.store.sequences import SequenceStore
from worldloom.training.hardware import Hardware


def main(encoder: str) -> None:
    model, episodes = load_segmenter(ENCODERS / encoder), SequenceStore(EPISODES, "episodes")
    extract_slots(model, episodes, SLOTS / encoder, param("hardware", Hardware))


if __name__ == "__main__":
    run(main, shared=True)
