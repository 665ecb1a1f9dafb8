"""Several sources as one store at the models' size, and the primitive of each of its frames."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import numpy as np

from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import Name, Section
from worldloom.pipeline.progress import progress
from worldloom.sources.video import resized
from worldloom.store.sequences import SequenceStore, write_sequences

BLOCK_FRAMES = 256


class ActionsConfig(Section):
    source: Name | None
    kind: Literal["absolute", "relative"]


def _commands(store: SequenceStore, name: str, kind: str) -> np.ndarray:
    """(T, A): what is commanded from each frame to the next. The last row is 0."""
    if kind == "absolute":
        changes = np.diff(store.sequence(name, "actions")[:], axis=0)
    else:
        changes = store.sequence(
            name, "action_sums" if store.has(name, "action_sums") else "actions"
        )[:-1]
    return np.pad(changes, ((0, 1), (0, 0)))


def _robot(sources: Mapping[str, SequenceStore], wanted: str | None) -> str | None:
    """The source that Stage 3 trains on."""
    shapes = {
        source: {
            row["name"]: (row.get("actions.array") or "").rpartition("/")[2]
            for row in store.records
        }
        for source, store in sources.items()
    }
    robots = [source for source, found in shapes.items() if any(found.values())]
    if wanted and wanted not in robots:
        raise WorldloomError(f"cdlam.actions.source is {wanted}, which has no actions")
    if not wanted and len(robots) > 1:
        raise WorldloomError(
            f"{' and '.join(robots)} have actions: name one in cdlam.actions.source"
        )
    robot = wanted or next(iter(robots), None)
    examples = {shape: name for name, shape in shapes.get(robot or "", {}).items()}
    if len(examples) > 1:
        found = (f"{name} has {shape or 'no'}" for shape, name in examples.items())
        raise WorldloomError(
            f"source {robot}: its videos' actions differ: {', '.join(found)} values"
        )
    return robot


def gather(
    sources: Mapping[str, SequenceStore], out: Path, size: tuple[int, int], actions: ActionsConfig
) -> None:
    """Store every episode as `<source>/<name>`, with `commands` for the robot's."""
    robot = _robot(sources, actions.source)
    with write_sequences(out, "episodes") as writer:
        skipped = {
            f"{s}/{name}": why
            for s, store in sources.items()
            for name, why in store.details["skipped"].items()
        }
        writer.details.update(size=size, robot=robot, skipped=skipped)
        for source, store in sources.items():
            for row in progress(store.records, f"gathering {source}", "video"):
                blocks = store.sequence(row["name"], "frames").blocks(BLOCK_FRAMES)
                record = {key: row[key] for key in ("split", "fps", "caption", "segments")}
                writer.add(
                    record | {"name": f"{source}/{row['name']}", "source": source},
                    frames=(
                        np.stack([resized(frame, size) for frame in block]) for block in blocks
                    ),
                )
                if source == robot:
                    writer.extend_last({}, commands=_commands(store, row["name"], actions.kind))
