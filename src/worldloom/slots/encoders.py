"""The kinds of encoder: the block of params that picks each, and fitting and loading it."""

from pathlib import Path
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Discriminator, Tag

from worldloom.pipeline.params import Section
from worldloom.slots.annotated_slots import AnnotatedConfig
from worldloom.slots.colour_slots import ColourSlots, ColourSlotsConfig, fit_colour_slots
from worldloom.slots.patch_tokens import PatchTokens, PatchTokensConfig, fit_patch_tokens
from worldloom.slots.refined.encoder import RefinedSlots
from worldloom.slots.refined.training import train_refined_slots
from worldloom.slots.sam2_objects.encoder import Sam2Objects, Sam2ObjectsConfig, fit_sam2_objects
from worldloom.slots.savi.encoder import Savi, SaviConfig
from worldloom.slots.videosaur.config import EncoderParams
from worldloom.slots.videosaur.encoder import SlotEncoder
from worldloom.slots.videosaur.training import train_encoder
from worldloom.store.checkpoints import load_one_of
from worldloom.store.folders import write_no_curves
from worldloom.store.sequences import SequenceStore
from worldloom.training.config import TrainConfig
from worldloom.training.loop import Run
from worldloom.training.resizing import Resized
from worldloom.training.windows import window_batches

# Those whose slots say which pixels are theirs.
SEGMENTERS = SlotEncoder, RefinedSlots, Savi, Sam2Objects
Segmenter = SlotEncoder | RefinedSlots | Savi | Sam2Objects
Encoder = Segmenter | ColourSlots | PatchTokens


class SaviParams(Section):
    features: None  # it reads pixels
    savi: SaviConfig
    train: TrainConfig

    @property
    def num_slots(self) -> int:
        return self.savi.num_slots

    @property
    def clip_span(self) -> int:
        return self.savi.clip_frames


class Sam2Params(Section):
    features: None  # it trains on none
    sam2: Sam2ObjectsConfig
    clip_span: ClassVar[int] = 1

    @property
    def num_slots(self) -> int:
        return self.sam2.num_slots


class AnnotatedParams(Section):
    features: None
    annotations: AnnotatedConfig
    clip_span: ClassVar[int] = 1

    @property
    def num_slots(self) -> int:
        return self.annotations.num_slots


class ColourParams(Section):
    colours: ColourSlotsConfig

    @property
    def num_slots(self) -> int:
        return self.colours.num_slots


class PatchParams(Section):
    patches: PatchTokensConfig

    @property
    def num_slots(self) -> int:
        return self.patches.backbone.grid**2


def _kind(block: Any) -> str:
    keys = block if isinstance(block, dict) else getattr(block, "model_fields_set", ())
    kinds = "savi", "sam2", "annotations", "colours", "patches"
    return next((f"({key})" for key in kinds if key in keys), "(videosaur)")


def has_geometry(config: Section | None) -> bool:
    return isinstance(config, Sam2Params | AnnotatedParams) or bool(
        isinstance(config, EncoderParams) and config.geometry
    )


_Segmenters = (
    Annotated[EncoderParams, Tag("(videosaur)")]
    | Annotated[SaviParams, Tag("(savi)")]
    | Annotated[Sam2Params, Tag("(sam2)")]
)
ObjectEncoderParams = Annotated[
    _Segmenters | Annotated[AnnotatedParams, Tag("(annotations)")], Discriminator(_kind)
]
AnyEncoderParams = Annotated[
    _Segmenters
    | Annotated[ColourParams, Tag("(colours)")]
    | Annotated[PatchParams, Tag("(patches)")],
    Discriminator(_kind),
]


def fit_encoder(
    config: AnyEncoderParams, episodes: SequenceStore, features: Path, run: Run
) -> Encoder:
    """Fit to the training episodes, or for VideoSAUR to the cache of their `features`."""
    if isinstance(config, EncoderParams):
        if config.geometry:
            return train_refined_slots(episodes, features, config, run)
        return train_encoder(features, config, run)
    if isinstance(config, SaviParams):
        torch.manual_seed(run.seed)
        savi = Savi(config.savi)
        small = Resized(config.savi.image_size, episodes)
        batches = window_batches(small, ["frames"], config.savi.clip_frames, 1, config.train, run)
        run.train(savi, batches, config.train)
        return savi
    write_no_curves(run.curves)
    if isinstance(config, Sam2Params):
        return fit_sam2_objects(episodes, config.sam2, run.hardware, run.seed)
    if isinstance(config, ColourParams):
        return fit_colour_slots(episodes, config.colours, run.seed)
    return fit_patch_tokens(episodes, config.patches, run.hardware, run.seed)


def load_segmenter(path: Path) -> Segmenter:
    return load_one_of(path, *SEGMENTERS)


def load_encoder(path: Path) -> Encoder:
    return load_one_of(path, *SEGMENTERS, ColourSlots, PatchTokens)
