"""Read the source, and make the ceiling's slots of its true state."""

from pathlib import Path

from worldloom.data.sources.ingest import ingest
from worldloom.data.sources.layouts import read_source
from worldloom.data.sources.splits import FramesConfig, SplitConfig
from worldloom.data.sources.video import VideoConfig
from worldloom.data.store.folders import staged
from worldloom.data.store.sequences import SequenceStore, write_sequences
from worldloom.pipeline.params import machine_param, param
from worldloom.pipeline.resume import note_files
from worldloom.pipeline.stage import run
from worldloom.planning.tasks import configured_task
from worldloom.recipes.plan import paths
from worldloom.recipes.plan.decoding import split_play, write_controls, write_variant


def decode() -> None:
    """Read the source: frames, actions and proprioception, and the true state kept apart."""
    source = Path(param("plan.source", str))
    options = param("plan.decode", FramesConfig).model_dump()
    recordings = read_source(source)
    note_files(source)
    splits = split_play(source, recordings, param("split", SplitConfig), param("seed", int))
    with staged(paths.EPISODES.parent) as folder:
        frames, controls, truth = (
            folder / path.name for path in (paths.EPISODES, paths.CONTROLS, paths.TRUTH)
        )
        ingest(
            recordings,
            frames,
            decoder=param("video", VideoConfig).decoder,
            splits=splits,
            **options,
        )
        episodes = SequenceStore(frames, "episodes")
        write_controls(configured_task(), recordings, episodes, controls, truth)
        for variant in machine_param("plan", dict).get("variants", ()):
            out = folder / "variants" / variant
            write_variant(configured_task(variant), SequenceStore(truth, "states"), episodes, out)


def write_state_slots() -> None:
    """Write the simulator's state as slots, for the arm that is the encoders' ceiling."""
    task = configured_task()
    truth = SequenceStore(paths.TRUTH, "states")
    with write_sequences(paths.SLOTS / paths.STATE, "slots") as writer:
        writer.details["encoder_id"] = paths.STATE
        for name, states in zip(
            truth.names(), truth.read_many(truth.names(), "states"), strict=True
        ):
            writer.add({"name": name}, slots=task.state_slots(states))


if __name__ == "__main__":
    run(decode, write_state_slots, distributed=[decode])
