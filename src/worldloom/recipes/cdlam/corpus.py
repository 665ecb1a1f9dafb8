"""Several sources as one store at the models' size, with commands and primitives."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from worldloom.data.sources.actions.kinds import (
    MOVES,
    delayed,
    still,
)
from worldloom.data.sources.cameras import IN_WORDS, camera_of, some_of
from worldloom.data.sources.splits import with_shape_of
from worldloom.data.sources.timelines import rates_differ
from worldloom.data.sources.video import resized
from worldloom.data.store.sequences import LazySequence, SequenceStore, write_sequences
from worldloom.data.verbs import PRIMITIVES, UNLABELLED, VerbConfig, label_captions
from worldloom.evaluation.fdce.motion import changed_pixels, coarse_flow
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.progress import progress
from worldloom.recipes.cdlam.commands import (
    ActionsConfig,
    column_kinds,
    command_delay,
    recorded_commands,
)
from worldloom.recipes.cdlam.paths import WORLD

BLOCK_FRAMES = 256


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


def _resized(
    frames: LazySequence, size: tuple[int, int], steps: dict[str, list[np.ndarray]]
) -> Iterator[np.ndarray]:
    """Blocks of frames. It adds to `steps` the share of the pixels that each one changes, as
    `motion`, and its optical `flow`."""
    last = np.empty((0, *size, 3), np.uint8)
    for block in frames.blocks(BLOCK_FRAMES):
        block = np.stack([resized(frame, size) for frame in block])
        joined = np.concatenate([last, block])
        steps["motion"].append(changed_pixels(joined).mean((1, 2), np.float32))
        steps["flow"].append(coarse_flow(joined))
        last = block[-1:]
        yield block


def _grippers(sources: Mapping[str, SequenceStore], named: list[str] | None) -> dict[str, Any]:
    """For each source that is a wrist camera, a map of where its gripper stays."""
    found = {}
    for source, store in sources.items():
        rates = {row["name"]: row["fps"] for row in store.records}
        some = some_of(store.names("train") or store.names())
        camera = camera_of((store.sequence(name, "frames"), rates[name]) for name in some)
        if named is None:
            print(f"The camera of {source} seems {IN_WORDS[camera.mount]}.")
        if camera.mount == "wrist" if named is None else source in named:
            found[source] = camera.staying.round(2).tolist()
    return found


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
    """Store every episode as `<source>/<name>`, with its `motion`, `flow` and any `commands`.

    Row t of those leads from frame t to the next, and the last row is still.
    """
    robot = _robot(sources, actions.source)
    kinds = column_kinds(robot, sources[robot], actions) if robot else ()
    delay = command_delay(sources[robot], actions, kinds) if robot else 0
    decoded = sources[robot] if robot else next(iter(sources.values()))  # all are decoded alike
    if decoded.details.get("keep_shape"):
        size = with_shape_of(size, (row["native_size"] for row in decoded.records))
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
        writer.details.update(
            kinds=kinds, cameras=cameras, fit=decoded.details.get("fit", "squeeze")
        )
        writer.details["grippers"] = _grippers(sources, actions.wrist_cameras)
        for source, store in sources.items():
            for row in progress(store.records, f"gathering {source}", "video"):
                steps: dict[str, list[np.ndarray]] = {"motion": [], "flow": []}
                record = {key: row[key] for key in ("split", "fps", "caption", "segments")}
                writer.add(
                    record | {"name": f"{source}/{row['name']}", "source": source},
                    frames=_resized(store.sequence(row["name"], "frames"), size, steps),
                )
                for key, blocks in steps.items():
                    rows = np.concatenate(blocks)
                    writer.extend_last({}, **{key: np.concatenate([rows, 0 * rows[:1]])})
                if source == robot:
                    commands = delayed(recorded_commands(store, row, kinds), delay, kinds)
                    writer.extend_last({}, commands=np.r_[commands, still(commands[-1:], kinds)])


def is_simulated(videos: SequenceStore, sources: Mapping[str, str], fps: float) -> bool:
    """Whether the gathered commands are those that the built-in robot takes, at its rate."""
    robot = videos.details["robot"]
    return (
        Path(sources.get(robot, "")) == WORLD / "robot"
        and not {"state", *MOVES} & set(videos.details["kinds"])  # a policy gives changes
        and not videos.details["delay"]
        and all(
            abs(row["fps"] / fps - 1) < 0.01 for row in videos.records if row["source"] == robot
        )
    )


def write_primitives(videos: SequenceStore, out: Path, config: VerbConfig) -> None:
    """Store `primitives` (T,): for the step from each frame, an index or UNLABELLED."""
    labels = label_captions(
        (s["caption"] for row in videos.records for s in row["segments"]), config
    )
    counts = np.zeros(len(PRIMITIVES) + 1, int)
    with write_sequences(out, "primitives") as writer:
        for row in videos.records:
            primitives = np.full(len(videos.sequence(row["name"], "frames")), UNLABELLED, np.int8)
            for segment in row["segments"]:
                if primitive := labels[segment["caption"]].primitive:
                    primitives[segment["start"] : segment["stop"]] = PRIMITIVES.index(primitive)
            np.add.at(counts, primitives[:-1], 1)
            writer.add({"name": row["name"]}, primitives=primitives)
        writer.details["pairs"] = dict(
            zip((*PRIMITIVES, "unlabelled"), counts.tolist(), strict=True)
        )
    print(f"{counts[:-1].sum() / counts.sum():.0%} of frame pairs have a primitive")
