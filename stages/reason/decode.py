"""Read the source: frames, questions and annotations, and the truth kept apart for grading."""

from pathlib import Path

from worldloom.data.sources.annotations import write_annotations
from worldloom.data.sources.clevrer import ClevrerSource
from worldloom.data.sources.ingest import ingest
from worldloom.data.sources.splits import DecodeConfig, SplitConfig
from worldloom.data.sources.video import VideoConfig
from worldloom.data.store.folders import staged
from worldloom.data.store.questions import write_questions
from worldloom.data.store.sequences import SequenceStore
from worldloom.pipeline.params import param
from worldloom.pipeline.resume import note_files
from worldloom.pipeline.stage import run
from worldloom.recipes.reason.paths import ANNOTATIONS, EPISODES, QUESTIONS, TRUTH


def main() -> None:
    source = ClevrerSource(Path(param("reason.source", str)))
    note_files(source.source)
    splits = source.splits(param("split", SplitConfig), param("seed", int))
    options = param("reason.decode", DecodeConfig).model_dump()
    with staged(EPISODES.parent) as folder:
        decoder = param("video", VideoConfig).decoder
        ingest(source.recordings, folder / EPISODES.name, decoder=decoder, splits=splits, **options)
        episodes = SequenceStore(folder / EPISODES.name, "episodes")
        kept = {name: splits[name] for name in episodes.names()}
        write_questions(folder / QUESTIONS.name, *source.usable_questions(kept))
        write_annotations(source.annotation_files, episodes, folder / ANNOTATIONS.name)
        source.write_truth(episodes, folder / TRUTH.name)


if __name__ == "__main__":
    run(main, distributed=[main])
