"""The kinds of encoder: the block of params that picks each, and fitting and loading it."""

from pathlib import Path
from typing import Annotated, Any

import torch
from pydantic import Discriminator, Tag

from worldloom.params import Section
from worldloom.perception.colour_slots import ColourSlots, ColourSlotsConfig, fit_colour_slots
from worldloom.perception.patch_tokens import PatchTokens, PatchTokensConfig, fit_patch_tokens
from worldloom.perception.savi import Savi, SaviConfig
from worldloom.perception.slot_encoder import EncoderParams, SlotEncoder, train_encoder
from worldloom.store.checkpoints import load_one_of
from worldloom.store.folders import write_no_curves
from worldloom.store.sequences import SequenceStore
from worldloom.training.config import TrainConfig
from worldloom.training.loop import Run
from worldloom.training.resizing import Resized
from worldloom.training.windows import window_batches

# Those whose slots say which pixels are theirs.
Segmenter = SlotEncoder | Savi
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
    return next(
        (f"({key})" for key in ("savi", "colours", "patches") if key in keys), "(videosaur)"
    )


_Segmenters = Annotated[EncoderParams, Tag("(videosaur)")] | Annotated[SaviParams, Tag("(savi)")]
SegmenterParams = Annotated[_Segmenters, Discriminator(_kind)]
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
        return train_encoder(features, config, run)
    if isinstance(config, SaviParams):
        torch.manual_seed(run.seed)
        savi, small = Savi(config.savi), Resized(config.savi.image_size, episodes)
        batches = window_batches(small, ["frames"], config.savi.clip_frames, 1, config.train, run)
        run.train(savi, batches, config.train)
        return savi
    write_no_curves(run.curves)
    if isinstance(config, ColourParams):
        return fit_colour_slots(episodes, config.colours, run.seed)
    return fit_patch_tokens(episodes, config.patches, run.hardware, run.seed)


def load_segmenter(path: Path) -> Segmenter:
    return load_one_of(path, SlotEncoder, Savi)


def load_encoder(path: Path) -> Encoder:
    return load_one_of(path, SlotEncoder, Savi, ColourSlots, PatchTokens)
