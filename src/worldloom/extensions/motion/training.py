"""Teaching the mask network from motion, and fitting the axes of appearance."""

from collections.abc import Iterator

import numpy as np
import torch

from worldloom.data.store.sequences import SequenceStore
from worldloom.encoders.base import Fitting
from worldloom.encoders.geometry import GEOMETRY, is_present
from worldloom.encoders.poses import AXIS
from worldloom.encoders.training import fit_videosaur
from worldloom.encoders.videosaur import SlotEncoder
from worldloom.extensions.motion.collages import Collages, KindCollages
from worldloom.extensions.motion.config import GeometryConfig, MotionSettings, PosesConfig
from worldloom.extensions.motion.encoder import (
    PoseSlots,
    PoseSlotsConfig,
    RefinedSlots,
    RefinedSlotsConfig,
    is_directed,
    squeezed,
)
from worldloom.extensions.motion.mask_network import MaskNetwork
from worldloom.extensions.motion.moving_objects import (
    Scene,
    by_kind,
    motion_labels,
    moving_regions,
    object_count,
)
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.progress import progress
from worldloom.training.hardware import kept
from worldloom.training.loop import Run

EXAMPLES_PER_CLIP = 8
SCENES = 6000  # about, in which kinds of object are sought
VALIDATION_CLIPS = 12
APPEARANCE_CLIPS = 64
MAX_MOVING_SHARE = 0.4  # of the pixels; more means that the camera moves


def _clips(
    episodes: SequenceStore, split: str, count: int, config: GeometryConfig, seed: int, label: str
) -> Iterator[np.ndarray]:
    """Random clips (frames, H, W, 3), from the split's videos in turn."""
    rng = np.random.default_rng(seed)
    span = (config.frames - 1) * config.frameskip + 1
    for name in progress(rng.permutation(episodes.names(split))[:count], label, "video"):
        video = episodes.sequence(name, "frames")
        start = rng.integers(max(1, len(video) - span + 1))
        yield video[start : start + span : config.frameskip]


def train_masks(
    network: MaskNetwork, episodes: SequenceStore, config: GeometryConfig, run: Run
) -> None:
    """Fit the network to the objects that move in the training videos."""
    splits = {"train": Collages(config.crop), "validation": Collages(config.crop)}
    for (split, collages), count in zip(
        splits.items(), (config.videos, VALIDATION_CLIPS), strict=True
    ):
        # From a handful of videos, every frame is needed.
        clips = min(count, len(episodes.names(split)))
        every = max(1, config.frames * clips // (EXAMPLES_PER_CLIP * count))
        for clip in _clips(episodes, split, count, config, run.seed, f"motion in {split} videos"):
            clip = squeezed(clip, config.image_size)
            for frame, labels in zip(clip[::every], motion_labels(clip)[::every], strict=True):
                collages.add(frame, labels)
    areas = [cutout.mask.sum() for cutout in splits["train"].cutouts]
    moving = np.mean([np.mean(example.objects != 0) for example in splits["train"].examples])
    if not areas or moving > MAX_MOVING_SHARE:
        found = "most of the picture moves" if moving > MAX_MOVING_SHARE else "no object moves"
        raise WorldloomError(
            f"{episodes.path}: {found} in the training videos, and an encoder's `geometry` learns "
            "from objects that move before a fixed camera. Use the few-videos preset, or an "
            "encoder with system: videosaur."
        )
    network.radius.fill_(np.sqrt(np.median(areas) / np.pi))
    run.train(network, splits.values(), config.train, "masks")


def fit_appearance(encoder: RefinedSlots, episodes: SequenceStore, run: Run) -> None:
    config = encoder.config.geometry
    encoder.to(run.hardware.torch_device())
    with run.hardware.autocast():
        clips = _clips(episodes, "train", APPEARANCE_CLIPS, config, run.seed, "appearance")
        tracks = [track for clip in clips for track in encoder.tracked(clip).swapaxes(0, 1)]
    encoder.cpu().axes.fit(track[is_present(track), GEOMETRY:] for track in tracks)


def _scenes(episodes: SequenceStore, config: PosesConfig, seed: int) -> list[Scene]:
    # From a handful of videos, every frame is needed.
    count = SCENES // min(config.videos, len(episodes.names("train")))
    return [
        scene
        for clip in _clips(episodes, "train", config.videos, config, seed, "motion in videos")
        for scene in moving_regions(
            squeezed(clip, config.image_size), max(1, len(clip) // max(1, count))
        )
    ]


def fit_poses(
    coarse: SlotEncoder, episodes: SequenceStore, config: PosesConfig, run: Run
) -> PoseSlots:
    """Find the kinds of object that move, teach a network their masks, and fit the appearance."""
    scenes = _scenes(episodes, config, run.seed)
    kinds = object_count(scenes)
    moving = np.mean([np.mean(scene.labels > 0) for scene in scenes])
    if not 0 < kinds < coarse.config.model.num_slots or moving > MAX_MOVING_SHARE:
        raise WorldloomError(
            f"{episodes.path}: {kinds} object(s) and {moving:.0%} of the picture move in the "
            "training videos. An encoder's `poses` needs a fixed camera, and at least one object "
            f"but fewer than its {coarse.config.model.num_slots} slots. Raise model.num_slots or "
            "poses.image_size, or use another encoder."
        )
    scenes = by_kind(scenes, kinds)
    print(f"{kinds} kind(s) of object move, and are whole and apart in {len(scenes)} frames.")
    encoder = PoseSlots(PoseSlotsConfig(**dict(coarse.config), poses=config, kinds=kinds))
    encoder.coarse = coarse
    held_out = max(1, len(scenes) // 20)  # scenes are in order, so these are of other clips
    splits = scenes[held_out:] or scenes, scenes[:held_out]
    run.train(
        encoder.network, [KindCollages(s, config.crop) for s in splits], config.train, "masks"
    )
    encoder.eval().to(run.hardware.torch_device())
    with run.hardware.autocast():
        clips = _clips(episodes, "train", APPEARANCE_CLIPS // 2, config, run.seed, "appearance")
        described = [[kept(part) for part in encoder.described(clip)] for clip in clips]
    encoder.cpu().axes.fit(track for _, learned in described for track in learned.swapaxes(0, 1))
    axes = np.concatenate([poses[..., AXIS] for poses, _ in described])
    encoder.directed[:, 0] = torch.from_numpy(is_directed(axes))
    return encoder


def fit_motion(settings: MotionSettings, job: Fitting) -> RefinedSlots | PoseSlots:
    """Train the VideoSAUR that gives appearance, and then the masks."""
    coarse = fit_videosaur(settings, job)
    run = Run(job.hardware, job.seed, job.curves, job.seen)
    if settings.poses:
        return fit_poses(coarse, job.episodes, settings.poses, run)
    encoder = RefinedSlots(RefinedSlotsConfig(**dict(coarse.config), geometry=settings.masks))
    encoder.coarse = coarse
    train_masks(encoder.masks, job.episodes, settings.masks, run)
    fit_appearance(encoder.eval(), job.episodes, run)
    return encoder
