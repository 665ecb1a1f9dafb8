"""The held-out clips that every arm is scored on, with their reference tracks."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from worldloom.cdlam.clip_choice import moving_starts, random_starts
from worldloom.cdlam.conditions import EvalConfig
from worldloom.cdlam.part_errors import part_error, part_tracks
from worldloom.motion.masks import overlap, resized_masks
from worldloom.motion.seeds import POINTS, seed_points
from worldloom.motion.tracker import track
from worldloom.pipeline.progress import progress
from worldloom.sources import truth as truth_files
from worldloom.store.sequences import Joined, SequenceStore, write_sequences
from worldloom.verbs.primitives import PRIMITIVES, UNLABELLED

# A clip's tracks (T, 2 * POINTS, 2) start with those seeded in SAM 2's mask, then the simulator's.
# Those are NaN but in a video's first clip.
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


def _tracks(frames: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """(T, POINTS, 2), from seeds in the first frame's mask."""
    seeds = np.full((POINTS, 2), np.nan, np.float32)
    points = seed_points(frames[0], mask)
    seeds[: len(points)] = points
    return follow(frames, seeds, reference=True)


def _at_size(truth: Mapping[str, np.ndarray], size: tuple[int, ...]) -> dict[str, np.ndarray]:
    scale = np.divide(size, truth["masks"].shape[1:])[::-1]
    moved = {key: (truth[key] + 0.5) * scale - 0.5 for key in ("tracks", "points") if key in truth}
    return {**truth, **moved, "masks": resized_masks(truth["masks"], size)}


def _grades(
    frames: np.ndarray, masks: np.ndarray, truth: Mapping[str, np.ndarray]
) -> dict[str, float]:
    """The tracker's error is over the points that truly are visible."""
    if not truth:
        return {"mask_iou": np.nan, "tracker_error": np.nan}
    frames = frames[:NOISE_FLOOR_FRAMES]
    true = truth["tracks"][: len(frames)]
    distances = np.linalg.norm(track(frames, true[0]).points - true, axis=2)
    errors = distances[1:][truth["visible"][1 : len(frames)]]
    return {
        "mask_iou": overlap(masks, truth["masks"][: len(masks)]).mean(),
        "tracker_error": float(errors.mean()) if errors.size else np.nan,
    }


def _clips(
    frames: np.ndarray,
    masks: np.ndarray,
    truth: Mapping[str, np.ndarray],
    config: EvalConfig,
    starts: list[int],
) -> list[tuple[dict[str, Any], dict[str, np.ndarray]]]:
    """A video's clips, each as its record and its sequences. With no `starts`, motion chooses."""
    length = config.frames + 1
    truth = truth and _at_size(truth, masks.shape[1:])
    grades = _grades(frames, masks, truth)

    @cache
    def tracks_from(start: int) -> np.ndarray:
        return _tracks(frames[start : start + length], masks[start])

    clips = []
    count = config.clips_per_video
    for rank, start in enumerate(
        starts or moving_starts(frames, masks, config.frames, count, tracks_from)
    ):
        span = slice(start, start + length)
        own = {key: rows[span] for key, rows in truth.items()}
        graded = own["masks"][0] if own and not rank else np.zeros_like(masks[0])
        tracks = np.concatenate([tracks_from(start), _tracks(frames[span], graded)], 1)
        parts = part_tracks(own) if "points" in own else {}
        floor = part_error("object", frames[span], parts["object"]) if "object" in parts else np.nan
        clips.append((
            {"start": start, "rank": rank, **grades, "object_search_error": floor},
            {"frames": frames[span], "masks": masks[span], "tracks": tracks, **parts},
        ))  # fmt: skip
    return clips


def _main_primitive(primitives: np.ndarray) -> str:
    values, counts = np.unique(primitives, return_counts=True)
    return "unlabelled" if (most := values[counts.argmax()]) == UNLABELLED else PRIMITIVES[most]


def write_clips(
    data: Joined, truths: Mapping[str, SequenceStore], out: Path, config: EvalConfig, seed: int
) -> None:
    """Clips from the masked frames of each test video. The first has the video's name, and the
    others `<video>@<start>`.

    Stage 3 is scored on the robot's clips, and Stage 2 on the others, or on all if there are none.
    A clip's `donor` is the first clip of the next video of its stage, and lends it actions.
    """
    rng = np.random.default_rng(seed)
    names = data.having("masks", "test")
    robot = data.having("commands", "test")
    groups = {"donor_stage2": sorted(set(names) - set(robot)) or names, "donor_stage3": robot}
    donors = {
        key: dict(zip(group, group[1:] + group[:1], strict=True)) for key, group in groups.items()
    }

    def job(name: str) -> Any:
        source, episode = name.split("/", 1)
        masks = data.sequence(name, "masks")[:]
        frames = data.sequence(name, "frames")[: max(len(masks), NOISE_FLOOR_FRAMES)]
        truth = {
            key: truths[source].sequence(episode, key)[: len(frames)]
            for key in (*truth_files.PARTS, *truth_files.POINTS)
            if truths[source].has(episode, key)
        }
        starts = []
        if config.starts == "random":
            starts = random_starts(len(masks), config.frames, config.clips_per_video, rng)
        return delayed(_clips)(frames, masks, truth, config, starts)

    made = Parallel(n_jobs=-1, prefer="threads", return_as="generator")(map(job, names))
    with write_sequences(out, "clips") as writer:
        for clips, name in zip(
            progress(made, "reference tracks", "video", len(names)), names, strict=True
        ):
            for record, sequences in clips:
                start = record["start"]
                primitives = data.sequence(name, "primitives")[start : start + config.frames]
                about = {
                    "name": f"{name}@{start}" if record["rank"] else name,
                    "episode": name,
                    "primitive": _main_primitive(primitives),
                }
                lenders = {key: found.get(name) for key, found in donors.items()}
                writer.add(about | record | lenders, **sequences)
