"""Several sources as one store at the models' size, and the primitive of each of its frames."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from worldloom.cdlam.commands import ActionsConfig, column_kinds, command_delay, recorded_commands
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.progress import progress
from worldloom.sources.actions.kinds import delayed, still
from worldloom.sources.rates import rates_differ
from worldloom.sources.video import resized
from worldloom.store.sequences import LazySequence, SequenceStore, write_sequences

BLOCK_FRAMES = 256
CHANGED = 20  # grey levels, which compression alone seldom reaches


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


def changed_pixels(frames: np.ndarray) -> np.ndarray:
    """(T - 1, H, W) bool, for frames (T, H, W, 3) uint8."""
    red, green, blue = np.moveaxis(np.abs(np.diff(frames.astype(np.int16), axis=0)) > CHANGED, 3, 0)
    return red | green | blue


def _resized(
    frames: LazySequence, size: tuple[int, int], motion: list[np.ndarray]
) -> Iterator[np.ndarray]:
    """Blocks of frames. It adds to `motion` the share of the pixels that each step changes."""
    last = np.empty((0, *size, 3), np.uint8)
    for block in frames.blocks(BLOCK_FRAMES):
        block = np.stack([resized(frame, size) for frame in block])
        motion.append(changed_pixels(np.concatenate([last, block])).mean((1, 2), np.float32))
        last = block[-1:]
        yield block


def _frame_rate(sources: Mapping[str, SequenceStore]) -> float:
    """The median video's. A latent is a step between frames, so other rates are worth a word."""
    rates = sorted(row["fps"] for store in sources.values() for row in store.records)
    fps = float(rates[len(rates) // 2])
    if others := sum(rates_differ(rate, fps) for rate in rates):
        print(
            f"{others} of {len(rates)} videos are not near {fps:.3g} frames a second, at which the "
            "models will be said to work. Lower cdlam.decode.max_fps to bring them together."
        )
    return fps


def gather(
    sources: Mapping[str, SequenceStore], out: Path, size: tuple[int, int], actions: ActionsConfig
) -> None:
    """Store every episode as `<source>/<name>`, with its `motion`, and the robot's `commands`.

    Row t of those leads from frame t to the next, and the last row is still.
    """
    robot = _robot(sources, actions.source)
    kinds = column_kinds(robot, sources[robot], actions) if robot else ()
    delay = command_delay(sources[robot], actions, kinds) if robot else 0
    cameras = {
        source: sorted({row["cameras"][0] for row in store.records if row.get("cameras")})
        for source, store in sources.items()
    }
    with write_sequences(out, "episodes") as writer:
        skipped = {
            f"{s}/{name}": why
            for s, store in sources.items()
            for name, why in store.details["skipped"].items()
        }
        writer.details.update(
            size=size, fps=_frame_rate(sources), robot=robot, delay=delay, skipped=skipped
        )
        writer.details.update(kinds=kinds, cameras=cameras)
        for source, store in sources.items():
            for row in progress(store.records, f"gathering {source}", "video"):
                motion: list[np.ndarray] = []
                record = {key: row[key] for key in ("split", "fps", "caption", "segments")}
                writer.add(
                    record | {"name": f"{source}/{row['name']}", "source": source},
                    frames=_resized(store.sequence(row["name"], "frames"), size, motion),
                )
                writer.extend_last({}, motion=np.pad(np.concatenate(motion), (0, 1)))
                if source == robot:
                    commands = delayed(recorded_commands(store, row, kinds), delay, kinds)
                    writer.extend_last({}, commands=np.r_[commands, still(commands[-1:], kinds)])
