"""Take published slots in the place of an encoder's."""

from pathlib import Path

from worldloom.data.sources.slot_pickles import match_slots
from worldloom.data.store.folders import write_skipped
from worldloom.data.store.sequences import SequenceStore, write_sequences
from worldloom.evaluation.slot_grades import no_grades
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.reason import paths


def main(name: str) -> None:
    published = SequenceStore(Path(param(f"reason.published_slots.{name}", str)), "slots")
    match_slots(published, SequenceStore(paths.EPISODES, "episodes"), paths.SLOTS / name)
    write_skipped(paths.ENCODERS / name, "These slots were published without their encoder.")
    write_skipped(
        paths.PROBES / name,
        "The program reasoner needs slots with geometry. "
        "Set reason.vqa.programs to null to use ALOE.",
    )
    # With no encoder there are no slot masks to grade.
    with write_sequences(paths.OBJECTS / name, "objects"):
        pass
    paths.GRADES.mkdir(parents=True, exist_ok=True)
    no_grades().to_parquet(paths.GRADES / f"{name}.parquet")


if __name__ == "__main__":
    run(main)
