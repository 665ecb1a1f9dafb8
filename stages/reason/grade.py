"""Grade one encoder's slots against true masks, before anything trains on them."""

from worldloom.perception.grade_slots import grade_slots
from worldloom.perception.slot_encoder import SlotEncoder
from worldloom.recipes.reason.paths import ENCODERS, GRADES, SLOTS, TRUTH
from worldloom.stage import run
from worldloom.store.sequences import SequenceStore


def main(encoder: str) -> None:
    slots, truth = SequenceStore(SLOTS / encoder, "slots"), SequenceStore(TRUTH, "masks")
    grades = grade_slots(SlotEncoder.load(ENCODERS / encoder), slots, truth)
    GRADES.mkdir(parents=True, exist_ok=True)
    grades.to_parquet(GRADES / f"{encoder}.parquet", index=False)
    validation = grades.fg_ari[grades.split == "validation"]
    print(f"validation FG-ARI {validation.mean():.3f}" if len(validation) else "no true masks")


if __name__ == "__main__":
    run(main)
