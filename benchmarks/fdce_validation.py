"""How well FDCE's masks, tracker and scores do on real video.

    python benchmarks/fdce_validation.py DAVIS [ROBOT_VIDEOS] [--every N]

DAVIS has `frames/<video>/` and `masks/<video>/`, with an image for each frame. Every Nth video is
scored at 426x240, on its first 24 frames at most. It prints the table of docs/fdce.md.
"""

import argparse
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np

from worldloom.data.sources.images import image_folders
from worldloom.evaluation.benchmark.footage import Footage
from worldloom.evaluation.benchmark.foregrounds import read_mask
from worldloom.evaluation.benchmark.request import Request
from worldloom.evaluation.benchmark.scores import FROZEN, NOISE, Scoreboard
from worldloom.evaluation.fdce.masks import overlap, resized_masks, seed_points
from worldloom.evaluation.fdce.reference import reference_tracks
from worldloom.evaluation.fdce.tracker import track

SIZE = (240, 426)
FRAMES = 24
PATCH = np.s_[90:138, 30:78]
PATH_FRAMES = 49
POST = np.s_[:, 170:215]
ROBOT_WINDOWS = (16, 49, None)


@dataclass(frozen=True)
class Video:
    frames: np.ndarray
    masks: np.ndarray


def read_davis(folder: Path, every: int) -> list[Video]:
    masks = image_folders(folder / "masks")
    return [
        Video(
            np.stack(list(islice(Footage(path, images, SIZE).frames(), FRAMES))),
            resized_masks(
                np.stack([read_mask(m) for m in masks[folder / "masks" / path.name][:FRAMES]]), SIZE
            ),
        )
        for path, images in sorted(image_folders(folder / "frames").items())[every - 1 :: every]
    ]


def show(label: str, values: Iterable[float | np.ndarray]) -> None:
    found = np.array(list(values), float)
    figures = np.nanmean(found), *np.nanquantile(found, [0.5, 0, 1])
    cells = label, *(f"{figure:.2f}" for figure in figures)
    print(f"| {' | '.join(cells)} | {np.isfinite(found).sum()} of {len(found)} |", flush=True)


def write_frames(folder: Path, videos: Iterable[np.ndarray]) -> Path:
    for number, frames in enumerate(videos):
        (folder / str(number)).mkdir(parents=True)
        for time, frame in enumerate(frames):
            image = 255 * frame.astype(np.uint8) if frame.ndim == 2 else frame[..., ::-1]
            cv2.imwrite(str(folder / f"{number}/{time}.png"), image)
    return folder


def write_crf_30(folder: Path, videos: Iterable[np.ndarray]) -> Path:
    """With x264's default settings, as `ffmpeg -crf 30` has them."""
    folder.mkdir()
    for number, frames in enumerate(videos):
        with av.open(folder / f"{number}.mp4", "w") as container:
            stream = container.add_stream("libx264", 24, {"crf": "30", "threads": "1"})
            assert isinstance(stream, av.VideoStream)
            stream.height, stream.width = SIZE
            for frame in frames:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
            container.mux(stream.encode())
    return folder


def first_masks(board: Scoreboard) -> np.ndarray:
    clips = sorted(board.clips, key=lambda clip: int(clip.episode.stem))
    return np.stack([clip.foreground.mask() for clip in clips])


def masks_and_floors(videos: list[Video], scratch: Path) -> None:
    true = write_frames(scratch / "true", (video.frames for video in videos))
    masks = write_frames(scratch / "masks", (video.masks[:1] for video in videos))
    copy = write_crf_30(scratch / "copy", (video.frames for video in videos))
    blank = write_frames(scratch / "blank", (np.full_like(video.frames, 128) for video in videos))
    board = Request(true, [copy, blank], mask=masks).score()
    for label, model in (
        ("a copy at CRF 30", copy),
        ("the noise floor", NOISE),
        ("a frozen frame", FROZEN),
        ("a blank video", blank),
    ):
        show(f"FDCE of {label}, with true masks", board.rows(str(model)).fdce)
    board = Request(true, [copy]).score()
    show("FDCE of the copy, with automatic masks", board.rows(str(copy)).fdce)
    found = first_masks(board)
    show("The automatic mask's IoU", overlap(found, np.stack([video.masks[0] for video in videos])))
    show("Share of masks that are flagged", (bool(c.foreground.warnings) for c in board.clips))
    again = first_masks(Request(copy, [copy]).score())
    show("IoU of the automatic masks of a video and of its copy", overlap(found, again))


def patch_path(speed: float) -> np.ndarray:
    """(T, 2): a wavy line across the picture."""
    times = speed * np.arange(PATH_FRAMES)
    return np.stack([6 * times, 35 * np.sin(times / 7)], 1)


def with_patch(scene: Video, texture: Video, speed: float) -> np.ndarray:
    """The scene, played to and fro, with a square of another video moving over it."""
    layer = np.zeros((*SIZE, 4), np.float32)
    layer[PATCH] = np.dstack([texture.frames[0, 96:144, 190:238], np.ones((48, 48))])
    last = len(scene.frames) - 1
    frames = []
    for time, (x, y) in enumerate(patch_path(speed)):
        moved = cv2.warpAffine(layer, np.array([[1, 0, x], [0, 1, y]]), SIZE[::-1])
        behind = scene.frames[abs((time + last) % (2 * last) - last)]
        frames.append(behind * (1 - moved[..., 3:]) + moved[..., :3])
    return np.stack(frames).astype(np.uint8)


def known_paths(videos: list[Video], scratch: Path) -> None:
    pairs = list(zip(videos, videos[1:] + videos[:1], strict=True))
    true, *slower = (
        write_frames(scratch / f"speed {speed}", (with_patch(*pair, speed) for pair in pairs))
        for speed in (1, 0.5, 0)
    )
    box = f"{PATCH[1].start},{PATCH[0].start},{PATCH[1].stop},{PATCH[0].stop}"
    board = Request(true, slower, box=box).score()
    for folder, speed in zip(slower, (0.5, 0), strict=True):
        exact = np.linalg.norm(patch_path(1) - patch_path(speed), axis=1)[1:].mean()
        errors = np.abs(board.rows(str(folder)).fdce - exact)
        show(f"Error of FDCE for a patch at {speed:.0%} of its speed (truly {exact:.0f})", errors)
    mask = np.zeros(SIZE, bool)
    mask[PATCH] = True
    shares = []
    for scene, texture in pairs:
        frames = with_patch(scene, texture, 1)
        frames[:, *POST] = texture.frames[0, :, : POST[1].stop - POST[1].start]
        seeds = seed_points(frames[0], mask)
        end = track(frames, seeds, mask).seen()[-1]
        shares.append((np.linalg.norm(end - seeds - patch_path(1)[-1], axis=1) < 2).mean())
    show("Share of the patch's points within 2 pixels, after it passes behind a post", shares)


def warp_error(video: Video) -> float:
    """The first frame turns by 24 degrees, grows by a quarter, drifts and dims."""
    matrices = [
        cv2.getRotationMatrix2D((213, 120), time / 2, 1 + time / 192)
        + np.array([[0, 0, time], [0, 0, 12 * np.sin(time / 6)]])
        for time in range(PATH_FRAMES)
    ]
    frames = [
        cv2.convertScaleAbs(
            cv2.warpAffine(video.frames[0], matrix, SIZE[::-1], borderMode=cv2.BORDER_REFLECT),
            alpha=1 - time / 250,
        )
        for time, matrix in enumerate(matrices)
    ]
    seeds = seed_points(frames[0], video.masks[0])
    true = np.stack([cv2.transform(seeds[None], matrix)[0] for matrix in matrices])
    found = reference_tracks(partial(track, points=seeds, mask=video.masks[0]), frames)
    return float(np.nanmean(np.linalg.norm(found - true, axis=2)[1:]))


def natural_tracks(video: Video) -> tuple[float, float]:
    """The share of trusted positions that are on the true mask, and the median distance from its
    seed at which a point ends when it is tracked for 8 frames and back."""
    seeds = seed_points(video.frames[0], video.masks[0])
    forward = track(video.frames, seeds, video.masks[0])
    times, _ = np.nonzero(forward.trusted)
    x, y = np.rint(forward.points[forward.trusted]).astype(int).T
    on_mask = video.masks[times, y, x][times > 0].mean()
    kept = forward.trusted[8]
    back = track(video.frames[8::-1], forward.points[8, kept], video.masks[8])
    return on_mask, float(np.median(np.linalg.norm(back.points[-1] - seeds[kept], axis=1)))


def robot_tracks(folder: Path) -> None:
    for window in ROBOT_WINDOWS:
        rows = Request(folder, [folder], window=window).score().rows(NOISE)
        label = f"Robot clips of {window} frames" if window else "Whole robot episodes"
        show(f"{label}: usable tracks, of 16", rows.reference_tracks)
        show(f"{label}: noise floor", rows.fdce)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("davis", type=Path)
    parser.add_argument("robot", type=Path, nargs="?")
    parser.add_argument("--every", type=int, default=1)
    given = parser.parse_args()
    davis = read_davis(given.davis, given.every)
    print("| Measure | Mean | Median | Least | Most | Clips |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as temporary:
        masks_and_floors(davis, Path(temporary))
        known_paths(davis, Path(temporary))
    show("Track error under a known turn, zoom, drift and dimming", map(warp_error, davis))
    on_masks, round_trips = zip(*map(natural_tracks, davis), strict=True)
    show("Share of trusted positions on the true mask", on_masks)
    show("Distance from the seed, after 8 frames forward and back", round_trips)
    if given.robot:
        robot_tracks(given.robot)
