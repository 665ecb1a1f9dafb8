"""Extract every video's slots with one frozen encoder."""

from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.plan import paths
from worldloom.slots.encoders import load_encoder
from worldloom.slots.extraction import extract_slots
from worldloom.store.sequences import SequenceStore
from worldloom.training.hardware import Hardware


def main(encoder: str) -> None:
    model = load_encoder(paths.ENCODERS / encoder)
    episodes = SequenceStore(paths.EPISODES, "episodes")
    extract_slots(model, episodes, paths.SLOTS / encoder, param("hardware", Hardware))


if __name__ == "__main__":
    run(main, distributed=True)
