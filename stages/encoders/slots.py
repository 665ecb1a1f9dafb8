"""Extract every video's slots with one frozen encoder, or make them from its annotation."""

from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.encoders import EncoderRun
from worldloom.slots.annotated_slots import AnnotatedSlots, write_annotated_slots
from worldloom.slots.extraction import extract_slots
from worldloom.store.checkpoints import load_configured
from worldloom.store.sequences import SequenceStore
from worldloom.training.hardware import Hardware


def main(recipe: str, name: str) -> None:
    encoder = EncoderRun(recipe, name)
    model = load_configured(encoder.output("encoders"), encoder.place, name)
    out = encoder.output("slots")
    if isinstance(model, AnnotatedSlots):
        annotations = SequenceStore(encoder.episodes.with_name("annotations"), "annotations")
        return write_annotated_slots(annotations, model.config, out)
    episodes = SequenceStore(encoder.episodes, "episodes")
    extract_slots(model, episodes, out, param("hardware", Hardware))


if __name__ == "__main__":
    run(main, distributed=True)
