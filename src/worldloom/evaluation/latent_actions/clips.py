"""The held-out clips that every arm is scored on, with their reference tracks and parts.

True tracks are (T, N, 2) in pixels, with NaN where a point is hidden.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from worldloom.data.sources import video_folder
from worldloom.data.sources.cameras import on_wrist
from worldloom.data.store.sequences import Joined, SequenceStore, write_sequences
from worldloom.data.verbs import PRIMITIVES, UNLABELLED
from worldloom.evaluation.fdce.colour_search import find_by_colour
from worldloom.evaluation.fdce.masks import POINTS, overlap, resized_masks, seed_points
from worldloom.evaluation.fdce.motion import changed_pixels
from worldloom.evaluation.fdce.reference import reference_tracks
from worldloom.evaluation.fdce.score import FEWEST_TRACKS, counted_tracks, last_seen, penalised_fdce
from worldloom.evaluation.fdce.tracker import track
from worldloom.evaluation.latent_actions.conditions import EvalConfig
from worldloom.pipeline.progress import progress

LEAST_MOTION = 0.25  # pixels of FDCE, which tracks of a still video can reach
TRIED_PER_CLIP = 3  # starts that are tracked, to find one to keep

PARTS = ("body", "object")
HANDLED_STEPS = 3  # at least, for a thing to count as handled in a clip
SEEN_SHARE = 0.5  # of its points, in the first frame: with fewer, its colours are not known

# A clip's tracks (T, 2 * POINTS, 2) start with those seeded in SAM 2's mask, then the simulator's.
# Those are NaN but in a video's first clip.
SEEDED_IN = {"fdce": np.s_[:, :POINTS], "fdce_true_mask": np.s_[:, POINTS:]}
NOISE_FLOOR_FRAMES = 49


def spaced(starts: Iterable[int], gap: int, count: int) -> list[int]:
    """The first `count` of the starts that are at least `gap` from those before them."""
    kept: list[int] = []
    for start in starts:
        if len(kept) < count and all(abs(start - other) >= gap for other in kept):
            kept.append(int(start))
    return kept


def clip_gap(horizon: int) -> int:
    """Clips of one video share half their steps at most."""
    return -(-horizon // 2)


def random_starts(frames: int, horizon: int, count: int, rng: np.random.Generator) -> list[int]:
    first = int(rng.integers(frames - horizon))
    others = rng.spawn(1)[0].permutation(frames - horizon)
    return spaced([first, *others], clip_gap(horizon), count)


def _motion(tracks: np.ndarray) -> float:
    """The FDCE of a frozen frame, or 0 if too few points can be followed."""
    if counted_tracks(tracks).sum() < FEWEST_TRACKS:
        return 0
    return penalised_fdce(tracks[:1].repeat(len(tracks), 0), tracks, 0).fdce


def moving_starts(
    frames: np.ndarray,
    masks: np.ndarray,
    horizon: int,
    count: int,
    tracks_from: Callable[[int], np.ndarray],
) -> list[int]:
    """Up to `count` starts, and at least one: those whose foreground is followed the furthest.

    Only starts after which many masked pixels change are tracked. A hand that has yet to enter
    cannot be, so a start counts by the share of the window's foreground that is there at first.
    """
    changed = (changed_pixels(frames[: len(masks)]) & masks[:-1]).sum((1, 2))
    areas = masks.sum((1, 2))
    windows = np.lib.stride_tricks.sliding_window_view
    present = areas[:-horizon] / np.maximum(windows(areas, horizon + 1).max(1), 1)
    promise = windows(changed, horizon).sum(1) * present
    order = np.argsort(-promise, kind="stable")
    tried = spaced(order, -(-horizon // 3), TRIED_PER_CLIP * count)
    motions = {start: _motion(tracks_from(start)) for start in tried}
    best = sorted(tried, key=lambda start: -motions[start])
    return spaced(
        [best[0], *(s for s in best if motions[s] > LEAST_MOTION)], clip_gap(horizon), count
    )


def part_tracks(truth: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The true tracks of a clip's `body` and of the `object` that is held longest, where the first
    frame shows them. `truth` has the clip's rows of the simulator's `points*`."""
    held = truth["points_held"]
    steps = held[1:].sum(0)
    members = {"body": truth["points_on_body"][0]}
    if steps.max() >= min(HANDLED_STEPS, len(held) - 1):
        members["object"] = (held == held[:, [steps.argmax()]]).all(0)
    tracks = np.where(truth["points_visible"][..., None], truth["points"], np.nan)
    seen = {part: own & truth["points_visible"][0] for part, own in members.items()}
    return {
        part: tracks[:, own].astype(np.float32)
        for part, own in seen.items()
        if own.sum() >= max(1, SEEN_SHARE * members[part].sum())
    }


def _error(found: np.ndarray, true: np.ndarray) -> float:
    distances = np.linalg.norm(found - true, axis=2)[1:]
    return float(np.nanmean(distances)) if np.isfinite(distances).any() else np.nan


def still_error(true: np.ndarray) -> float:
    return _error(true[:1], true)


def part_error(part: str, video: np.ndarray, true: np.ndarray) -> float:
    """The mean distance of a part's points in a video from the true ones. One that is lost stays
    where it was last seen."""
    if part == "body":
        return _error(last_seen(track(video, true[0]).seen()), true)
    shifts = find_by_colour(video, true[0], np.isfinite(true[..., 0]))
    return _error(true[0] + shifts[:, None], true)


def follow(frames: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Tracks (T, N, 2) from seeds (N, 2). Hidden points, and seeds that are NaN, are NaN."""
    tracks = np.full((len(frames), *seeds.shape), np.nan, np.float32)
    # Points steer their neighbours, so those of the simulator's mask are followed apart.
    for first in range(0, len(seeds), POINTS):
        real = first + np.flatnonzero(np.isfinite(seeds[first : first + POINTS, 0]))
        tracks[:, real] = track(frames, seeds[real]).seen()
    return tracks


def _tracks(frames: np.ndarray, mask: np.ndarray, wrist: bool = False) -> np.ndarray:
    """(T, POINTS, 2), from seeds in the first frame's mask. To a `wrist` camera the action shows
    as the scene's motion, so half of them are on that."""
    tracks = np.full((len(frames), POINTS, 2), np.nan, np.float32)
    seeds = seed_points(frames[0], mask)
    if wrist:
        seeds = np.concatenate([seeds[::2], seed_points(frames[0], ~mask)[::2]])
    tracks[:, : len(seeds)] = reference_tracks(partial(track, points=seeds), frames)
    return tracks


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
    wrist: bool,
) -> list[tuple[dict[str, Any], dict[str, np.ndarray]]]:
    """A video's clips, each as its record and its sequences. With no `starts`, motion chooses."""
    length = config.frames + 1
    truth = truth and _at_size(truth, masks.shape[1:])
    grades = _grades(frames, masks, truth)

    @cache
    def tracks_from(start: int) -> np.ndarray:
        return _tracks(frames[start : start + length], masks[start], wrist)

    clips = []
    count = config.clips_per_video
    for rank, start in enumerate(
        starts or moving_starts(frames, masks | wrist, config.frames, count, tracks_from)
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
            for key in (*video_folder.PARTS, *video_folder.POINTS)
            if truths[source].has(episode, key)
        }
        starts = []
        if config.starts == "random":
            starts = random_starts(len(masks), config.frames, config.clips_per_video, rng)
        return delayed(_clips)(frames, masks, truth, config, starts, on_wrist(data.stores[0], name))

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
