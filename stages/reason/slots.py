"""Extract every video's slots with one frozen encoder, or make them from its annotation."""

from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.reason.paths import ANNOTATED, ANNOTATIONS, ENCODERS, EPISODES, SLOTS
from worldloom.slots.annotated_slots import AnnotatedConfig, write_annotated_slots
from worldloom.slots.encoders import load_segmenter
from worldloom.slots.extraction import extract_slots
from worldloom.store.folders import read_json
from worldloom.store.sequences import SequenceStore
from worldloom.training.hardware import Hardware


def main(encoder: str) -> None:
    if (settings := ENCODERS / encoder / ANNOTATED).is_file():
        annotations = SequenceStore(ANNOTATIONS, "annotations")
        config = AnnotatedConfig(**read_json(settings))
        return write_annotated_slots(annotations, config, SLOTS / encoder)
    model = load_segmenter(ENCODERS / encoder)
    episodes = SequenceStore(EPISODES, "episodes")
    extract_slots(model, episodes, SLOTS / encoder, param("hardware", Hardware))


if __name__ == "__main__":
    run(main, distributed=True)
