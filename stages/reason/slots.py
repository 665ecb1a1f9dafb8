"""One encoder's slots for every video, and their grades."""

from worldloom.data.store.checkpoints import load_configured
from worldloom.data.store.sequences import SequenceStore, write_sequences
from worldloom.encoders.annotated import AnnotatedSlots, write_annotated_slots
from worldloom.encoders.extraction import extract_slots
from worldloom.evaluation.slot_grades import grade_slots, locate_annotated, no_grades
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.encoders import EncoderRun
from worldloom.recipes.reason.paths import ENCODERS, GRADES, OBJECTS, SLOTS, TRUTH
from worldloom.training.hardware import Hardware


def extract(name: str) -> None:
    """Extract every video's slots with one frozen encoder, or make them from its annotation."""
    encoder = EncoderRun("reason", name)
    model = load_configured(encoder.output("encoders"), encoder.place, name)
    out = encoder.output("slots")
    if isinstance(model, AnnotatedSlots):
        annotations = SequenceStore(encoder.episodes.with_name("annotations"), "annotations")
        return write_annotated_slots(annotations, model.config, out)
    episodes = SequenceStore(encoder.episodes, "episodes")
    extract_slots(model, episodes, out, param("hardware", Hardware))


def grade(encoder: str) -> None:
    """Grade one encoder's slots against true masks, before anything trains on them."""
    slots = SequenceStore(SLOTS / encoder, "slots")
    truth = SequenceStore(TRUTH, "masks")
    model = load_configured(ENCODERS / encoder, "reason.encoders", encoder)
    model.to(param("hardware", Hardware).torch_device())
    with write_sequences(OBJECTS / encoder, "objects") as objects:
        if isinstance(model, AnnotatedSlots):
            locate_annotated(slots, truth, objects)
        grades = grade_slots(model, slots, truth, objects) if model.has_masks else no_grades()
    GRADES.mkdir(parents=True, exist_ok=True)
    grades.to_parquet(GRADES / f"{encoder}.parquet", index=False)
    validation = grades.fg_ari[grades.split == "validation"]
    print(f"validation FG-ARI {validation.mean():.3f}" if len(validation) else "not graded")


if __name__ == "__main__":
    run(extract, grade, distributed=[extract])
