"""Grade one encoder's slots against true masks, before anything trains on them."""

from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.reason.paths import ENCODERS, GRADES, OBJECTS, SLOTS, TRUTH
from worldloom.slots.annotated_slots import AnnotatedSlots
from worldloom.slots.grade_slots import grade_slots, locate_annotated, no_grades
from worldloom.store.checkpoints import load_configured
from worldloom.store.sequences import SequenceStore, write_sequences
from worldloom.training.hardware import Hardware


def main(encoder: str) -> None:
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
    run(main)
