"""Teaching the mask network from motion, and fitting the axes of appearance."""

from collections.abc import Iterator

import numpy as np

from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.progress import progress
from worldloom.slots.encoder import Fitting, SavedEncoder
from worldloom.slots.geometry import GEOMETRY, is_present
from worldloom.slots.refined.collages import Collages
from worldloom.slots.refined.config import GeometryConfig
from worldloom.slots.refined.encoder import RefinedSlots, RefinedSlotsConfig, squeezed
from worldloom.slots.refined.mask_network import MaskNetwork
from worldloom.slots.refined.moving_objects import motion_labels
from worldloom.slots.videosaur.config import VideoSaurSettings
from worldloom.slots.videosaur.training import train_encoder
from worldloom.store.sequences import SequenceStore
from worldloom.training.loop import Run

EXAMPLES_PER_CLIP = 8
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
            "from objects that move before a fixed camera. Use the few-videos preset, or set "
            "geometry and predictor.relations to null."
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


def fit_videosaur(settings: VideoSaurSettings, job: Fitting) -> SavedEncoder:
    """Train VideoSAUR, and with `geometry` refine it."""
    run = Run(job.hardware, job.seed, job.curves, job.seen)
    coarse = train_encoder(job.features, settings, run)
    if not settings.geometry:
        return coarse
    encoder = RefinedSlots(RefinedSlotsConfig(**dict(coarse.config), geometry=settings.geometry))
    encoder.coarse = coarse
    train_masks(encoder.masks, job.episodes, settings.geometry, run)
    fit_appearance(encoder.eval(), job.episodes, run)
    return encoder
