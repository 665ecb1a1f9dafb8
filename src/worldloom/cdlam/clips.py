"""The held-out clips that every arm is scored on, with their reference tracks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from worldloom.motion.masks import overlap, resized_masks
from worldloom.motion.seeds import POINTS, seed_points
from worldloom.motion.tracker import track
from worldloom.pipeline.progress import progress
from worldloom.store.sequences import Joined, SequenceStore, write_sequences
from worldloom.verbs.primitives import PRIMITIVES, UNLABELLED

# A clip's tracks (T, 2 * POINTS, 2) start with those seeded in SAM 2's mask, then the simulator's.
SEEDED_IN = {"fdce": np.s_[:, :POINTS], "fdce_true_mask": np.s_[:, POINTS:]}
NOISE_FLOOR_FRAMES = 49


def follow(frames: np.ndarray, seeds: np.ndarray, reference: bool = False) -> np.ndarray:
    """Tracks (T, N, 2) from seeds (N, 2). Hidden points, and seeds that are NaN, are NaN."""
    tracks = np.full((len(frames), *seeds.shape), np.nan, np.float32)
    # Points steer their neighbours, so those of the simulator's mask are followed apart.
    for first in range(0, len(seeds), POINTS):
        real = first + np.flatnonzero(np.isfinite(seeds[first : first + POINTS, 0]))
        tracks[:, real] = track(frames, seeds[real]).seen(reference)
    return tracks


def _seeds(frame: np.ndarray, *masks: np.ndarray) -> np.ndarray:
    seeds = np.full((2, POINTS, 2), np.nan, np.float32)
    for row, mask in zip(seeds, masks, strict=False):
        points = seed_points(frame, mask)
        row[: len(points)] = points
    return seeds.reshape(-1, 2)


def _tracker_error(frames: np.ndarray, truth: Mapping[str, np.ndarray]) -> float:
    """The mean distance from the true tracks, over the points that truly are visible."""
    scale = np.divide(frames.shape[1:3], truth["masks"].shape[1:])[::-1]
    true = (truth["tracks"][: len(frames)] + 0.5) * scale - 0.5
    visible = truth["visible"][1 : len(frames)]
    errors = np.linalg.norm(track(frames, true[0]).points - true, axis=2)[1:][visible]
    return float(errors.mean()) if errors.size else np.nan


def _clip(
    frames: np.ndarray, masks: np.ndarray, truth: Mapping[str, np.ndarray], span: slice
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    grades, seeded = {"mask_iou": np.nan, "tracker_error": np.nan}, [masks[span.start]]
    if truth:
        true_masks = resized_masks(truth["masks"][: len(masks)], masks.shape[1:])
        grades["mask_iou"] = overlap(masks, true_masks).mean()
        grades["tracker_error"] = _tracker_error(frames[:NOISE_FLOOR_FRAMES], truth)
        seeded.append(true_masks[span.start])
    return grades, {
        "frames": frames[span],
        "masks": masks[span],
        "tracks": follow(frames[span], _seeds(frames[span.start], *seeded), reference=True),
    }


def _main_primitive(primitives: np.ndarray) -> str:
    values, counts = np.unique(primitives, return_counts=True)
    return "unlabelled" if (most := values[counts.argmax()]) == UNLABELLED else PRIMITIVES[most]


def write_clips(
    data: Joined, truths: Mapping[str, SequenceStore], out: Path, horizon: int, seed: int
) -> None:
    """For each test video, `horizon` steps from a random start among its masked frames.

    Stage 3 is scored on the robot's clips, and Stage 2 on the others, or on all if there are none.
    A clip's `donor` is the next one of its stage, and lends it actions to transfer.
    """
    rng = np.random.default_rng(seed)
    names = data.having("masks", "test")
    robot = data.having("commands", "test")
    groups = {"donor_stage2": sorted(set(names) - set(robot)) or names, "donor_stage3": robot}
    donors = {
        key: dict(zip(group, group[1:] + group[:1], strict=True)) for key, group in groups.items()
    }
    starts = [int(rng.integers(len(data.sequence(name, "masks")) - horizon)) for name in names]

    def job(name: str, start: int) -> Any:
        source, episode = name.split("/", 1)
        parts = ("masks", "tracks", "visible") if truths[source].has(episode, "masks") else ()
        masks = data.sequence(name, "masks")[:]
        frames = data.sequence(name, "frames")[: max(len(masks), NOISE_FLOOR_FRAMES)]
        truth = {part: truths[source].sequence(episode, part)[:] for part in parts}
        return delayed(_clip)(frames, masks, truth, slice(start, start + horizon + 1))

    made = Parallel(n_jobs=-1, prefer="threads", return_as="generator")(map(job, names, starts))
    with write_sequences(out, "clips") as writer:
        for (grades, sequences), name, start in zip(
            progress(made, "reference tracks", "clip", len(names)), names, starts, strict=True
        ):
            primitive = _main_primitive(data.sequence(name, "primitives")[start : start + horizon])
            record = {"name": name, "start": start, "primitive": primitive, **grades}
            writer.add(
                record | {key: found.get(name) for key, found in donors.items()}, **sequences
            )
