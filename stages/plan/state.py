"""Write the simulator's state as slots, for the arm that is the encoders' ceiling."""

from worldloom.pipeline.stage import run
from worldloom.planning.tasks import configured_task
from worldloom.recipes.plan import paths
from worldloom.store.sequences import SequenceStore, write_sequences


def main() -> None:
    task = configured_task()
    truth = SequenceStore(paths.TRUTH, "states")
    with write_sequences(paths.SLOTS / paths.STATE, "slots") as writer:
        writer.details["encoder_id"] = paths.STATE
        for name, states in zip(
            truth.names(), truth.read_many(truth.names(), "states"), strict=True
        ):
            writer.add({"name": name}, slots=task.state_slots(states))


if __name__ == "__main__":
    run(main)
