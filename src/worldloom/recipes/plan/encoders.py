"""Where the recipe's slots come from: two encoders of pixels, and the state as their ceiling."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Discriminator, Tag

from worldloom.params import Section
from worldloom.perception.colour_slots import ColourSlots, ColourSlotsConfig
from worldloom.perception.slot_encoder import EncoderParams, SlotEncoder
from worldloom.store.checkpoints import saved_model_name
from worldloom.store.pusht import (
    ANGLE,
    ARENA,
    CENTRE_OF_GRAVITY,
    MAX_DISTANCE,
    MAX_TURN,
    PUSHER,
    on_block,
)

Encoder = ColourSlots | SlotEncoder
STATE_SLOTS = 2


class ColourParams(Section):
    colours: ColourSlotsConfig


def _kind(value: Any) -> str:
    return "colour encoder" if "colours" in dict(value) else "VideoSAUR"


AnyEncoderParams = Annotated[
    Annotated[ColourParams, Tag("colour encoder")] | Annotated[EncoderParams, Tag("VideoSAUR")],
    Discriminator(_kind),
]


def encoder_params(block: dict[str, Any]) -> ColourParams | EncoderParams:
    return ColourParams(**block) if "colours" in block else EncoderParams(**block)


def load_encoder(path: Path) -> Encoder:
    return (
        ColourSlots.load(path)
        if saved_model_name(path) == ColourSlots.model_name
        else SlotEncoder.load(path)
    )


def slot_labels(encoder: Encoder, frames: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """Each pixel's slot, (T, H, W) uint8."""
    return (
        encoder.labels(frames)
        if isinstance(encoder, ColourSlots)
        else encoder.segment(slots, frames.shape[1:3])
    )


def state_slots(states: np.ndarray) -> torch.Tensor:
    """Geometric slots (..., 2, 5) for pusher and block: position, direction, and which it is.

    The direction's length makes the turn and the distance that success allows cost the same.
    """
    slots = np.zeros((*states.shape[:-1], STATE_SLOTS, 5), np.float32)
    slots[..., :2] = (
        np.stack([states[..., PUSHER], on_block(states, CENTRE_OF_GRAVITY)], -2) / ARENA - 0.5
    )
    direction = np.stack([-np.sin(states[..., ANGLE]), np.cos(states[..., ANGLE])], -1)
    slots[..., 1, 2:4], slots[..., 1, 4] = MAX_DISTANCE / MAX_TURN / ARENA * direction, 1
    return torch.from_numpy(slots)
