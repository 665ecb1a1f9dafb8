"""A user's encoder, behind the interface of the built-in ones. Nothing is pickled."""

import ast
import hashlib
import random
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

import numpy as np
import torch
from pydantic import Field, JsonValue
from torch import Tensor, nn

from worldloom.data.store.episodes import Frames, open_episodes
from worldloom.encoders.base import Fitting, SavedEncoder
from worldloom.encoders.config import EncoderSettings, SlotLayout
from worldloom.encoders.geometry import GEOMETRY, outline_labels
from worldloom.pipeline.params import Section
from worldloom.pipeline.plugins import OwnClass, shape_of
from worldloom.training.arguments import checked, floats, frame_size, rgb
from worldloom.training.hardware import no_autocast

_TORCH_ATTRIBUTES = set(vars(nn.Module()))

PROTOCOL = (
    "An encoder is made as Name(**options), and its encode(frames) takes (T, H, W, 3) uint8 to "
    "slots (T, N, D). It may have fit(episodes), and segment(slots, (H, W)), which gives each "
    "pixel's slot as integers (T, H, W)."
)
SAVED = (
    "A checkpoint keeps the weights of the torch modules that __init__ makes, and the attributes "
    "that are tensors, arrays or plain values. Keep what fit learns in those."
)
TRIAL_FRAMES = 5


def _literal(value: object) -> Tensor | None:
    with suppress(ValueError, SyntaxError):
        ast.literal_eval(repr(value))
        return torch.tensor(list(repr(value).encode()), dtype=torch.uint8)
    return None


def state_of(holder: Any) -> dict[str, Tensor]:
    """Its torch weights, and its attributes that are tensors, arrays, modules or plain values.

    A key is the kind of value, a dot, and the attribute's path.
    """
    state: dict[str, Tensor] = {}
    if isinstance(holder, nn.Module):
        state = {f"weight.{key}": tensor for key, tensor in holder.state_dict().items()}
    for name, value in getattr(holder, "__dict__", {}).items():
        if name in _TORCH_ATTRIBUTES and isinstance(holder, nn.Module):
            continue
        if isinstance(value, nn.Module):
            state |= {f"weight.{name}.{key}": tensor for key, tensor in value.state_dict().items()}
        elif isinstance(value, Tensor):
            state[f"tensor.{name}"] = value.detach()
        elif isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
            state[f"array.{name}"] = torch.from_numpy(np.array(value))
        elif (literal := _literal(value)) is not None:
            state[f"literal.{name}"] = literal
    return state


def restore_state(holder: Any, state: Mapping[str, Tensor]) -> None:
    """Onto a newly made `holder`. Fitting may have changed a tensor's shape, or added it."""
    for key, tensor in state.items():
        kind, *parents, name = key.split(".")
        owner = holder
        for parent in parents:
            owner = getattr(owner, parent)
        present = getattr(owner, name, None)
        if kind == "literal":
            setattr(owner, name, ast.literal_eval(tensor.numpy().tobytes().decode()))
        elif kind == "array":
            setattr(owner, name, tensor.numpy().copy()[()])
        elif isinstance(present, Tensor):
            present.data = tensor.to(present.device, copy=True)
        elif kind == "weight":
            with suppress(AttributeError):  # it may be a None that stood in for the weight
                delattr(owner, name)
            owner.register_buffer(name, tensor.clone())
        else:
            setattr(owner, name, tensor.clone())


class OwnEncoderConfig(Section):
    system: str
    options: dict[str, Any]


def _seed(value: int) -> None:
    random.seed(value)
    np.random.seed(value % 2**32)
    torch.manual_seed(value)


def _trial_video(size: tuple[int, int]) -> np.ndarray:
    """Three squares that slide over a grey ground."""
    frames = np.full((TRIAL_FRAMES, *size, 3), 128, np.uint8)
    side = max(1, min(size) // 8)
    for time, frame in enumerate(frames):
        for row in range(3):
            top = (2 * row + 1) * side
            frame[top : top + side, top + time : top + time + side] = 255 * np.eye(3)[row]
    return frames


class OwnEncoder(SavedEncoder):
    """The user's object is `module`. It keeps the device and the precision that it chose."""

    model_name = "own_encoder"
    config_type = OwnEncoderConfig
    module: Any

    def __init__(self, config: OwnEncoderConfig, own: OwnClass) -> None:
        super().__init__()
        own.require_method("encode", "frames")
        own.require_method("fit", "episodes", optional=True)
        own.require_method("segment", "slots", "size", optional=True)
        self.config: OwnEncoderConfig = config
        self.own = own
        vars(self)["module"] = own.make({}, config.options)  # not as a child, which `to` moves
        self.has_geometry = bool(getattr(self.module, "has_geometry", False))
        self.framewise = bool(getattr(self.module, "framewise", False))
        self.has_masks = self.has_geometry or hasattr(self.module, "segment")
        self._shape: tuple[int, ...] | None = None
        self._identity = ""
        self.eval()

    @classmethod
    def build(cls, config: OwnEncoderConfig, system: type | None) -> Self:
        return cls(config, OwnClass.given(system, config.system, PROTOCOL))

    def train(self, mode: bool = True) -> Self:
        for part in (self.module, *getattr(self.module, "__dict__", {}).values()):
            if isinstance(part, nn.Module):
                part.train(mode)
        return super().train(mode)

    def tensors(self) -> dict[str, Tensor]:
        return state_of(self.module)

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        restore_state(self.module, tensors)
        self._identity = self._state_hash()

    def _state_hash(self) -> str:
        text = super().fingerprint() + self.config.model_dump_json()
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def fingerprint(self) -> str:
        """Of the state that was loaded, since `encode` may change the object's attributes."""
        return self._identity or self._state_hash()

    @torch.no_grad()
    @checked(frames=rgb("T"))
    def encode(self, frames: Frames) -> Tensor:
        with no_autocast():
            found = self.module.encode(np.array(frames[:]))
        shape = tuple(getattr(found, "shape", ()))
        if len(shape) != 3 or shape[0] != len(frames) or 0 in shape:
            raise self.own.refusal(f"gives {shape_of(found)} for frames {tuple(frames.shape)}")
        self._shape = self._shape or shape[1:]
        if shape[1:] != self._shape:
            raise self.own.refusal(f"gives slots {self._shape} for one video, and then {shape[1:]}")
        if self.has_geometry and shape[2] < GEOMETRY:
            raise self.own.refusal(f"sets has_geometry, which needs {GEOMETRY} columns in a slot")
        slots = (
            found if isinstance(found, Tensor) else torch.from_numpy(np.array(found, np.float32))
        )
        if not slots.isfinite().all():
            raise self.own.refusal("gives slots that are not finite")
        return slots.float().cpu()

    @torch.no_grad()
    @checked(slots=floats("T", "N", "D"), size=frame_size)
    def segment(self, slots: Tensor, size: tuple[int, int]) -> np.ndarray:
        """The user's method is given an array, whichever kind its `encode` returns."""
        array = slots.cpu().numpy()
        if not self.has_masks:
            raise self.own.refusal("has no method segment")
        if not hasattr(self.module, "segment"):
            return outline_labels(array, size)
        found = self.module.segment(array, size)
        labels = np.asarray(found.cpu() if isinstance(found, Tensor) else found)
        if labels.shape != (len(slots), *size) or labels.dtype.kind not in "iu":
            raise self.own.refusal(f"segments slots {array.shape} at {size} as {shape_of(found)}")
        if labels.min() < 0 or labels.max() >= min(slots.shape[1], 256):
            raise self.own.refusal("gives a pixel a slot that it does not have, or one above 255")
        return labels.astype(np.uint8)


class OwnEncoderSettings(EncoderSettings):
    features: None = None
    options: dict[str, JsonValue] = Field(default_factory=dict)

    def new_encoder(self) -> OwnEncoder:
        config = OwnEncoderConfig(system=self.system, options=self.options)
        return OwnEncoder(config, OwnClass.named(self.system, PROTOCOL))

    def layout(self, size: tuple[int, int]) -> SlotLayout:
        """Found by trying the encoder. One that has `fit` may not work before it is fitted."""
        encoder = self.new_encoder()
        if hasattr(encoder.module, "fit"):
            return SlotLayout(None, None, encoder.has_geometry)
        with encoder.own.trying("encode(frames)"):
            slots = encoder.encode(_trial_video(size))
        if encoder.has_masks:
            with encoder.own.trying("segment(slots, size)"):
                encoder.segment(slots, size)
        return SlotLayout(slots.shape[1], slots.shape[2], encoder.has_geometry)


def fit_encoder(settings: OwnEncoderSettings, job: Fitting) -> OwnEncoder:
    """Fit it to the training episodes, and make sure that its checkpoint will do as it does."""
    _seed(job.seed)
    encoder = settings.new_encoder()
    names = set(job.episodes.names("train"))
    training = [episode for episode in open_episodes(job.episodes.path) if episode.name in names]
    if hasattr(encoder.module, "fit"):
        encoder.train().module.fit(training)
    state = {key: tensor.clone() for key, tensor in encoder.eval().tensors().items()}
    clip = training[0].frames[:TRIAL_FRAMES]
    _seed(job.seed)
    expected = encoder.encode(clip)
    copy = settings.new_encoder()
    with OwnClass(encoder.own.cls, SAVED).trying("a saved and loaded copy"):
        copy.restore(state)
        _seed(job.seed)
        torch.testing.assert_close(copy.encode(clip), expected, rtol=1e-3, atol=1e-4)
    return encoder
