"""Checkpoints: safetensors weights (normalisers included) beside a JSON config."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from pydantic import BaseModel
from safetensors.torch import load_file, save
from torch import Tensor, nn

from worldloom.data.store.folders import staged
from worldloom.data.store.manifests import read_manifest, write_manifest
from worldloom.data.store.migrations import migrated, renamed_weights
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.systems import configured

WEIGHTS = "model.safetensors"


def _serialised(tensors: dict[str, Tensor]) -> bytes:
    return save({name: value.to("cpu", copy=True).contiguous() for name, value in tensors.items()})


def write_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    """Python does the writing, so that a full disk is an OSError."""
    path.write_bytes(_serialised(tensors))


class SavedModel(nn.Module):
    """A model that is built from one config, and so can be saved and loaded."""

    model_name: ClassVar[str]
    config_type: ClassVar[type[BaseModel]]
    forward_checks: ClassVar[Mapping[str, Any]] = {}  # by argument, for `load_model`
    config: Any

    @classmethod
    def build(cls, config: Any, system: type | None) -> Self:
        """A model that wraps a user's class is given that class as `system`."""
        return cls(config)

    def tensors(self) -> dict[str, Tensor]:
        return self.state_dict()

    def restore(self, tensors: dict[str, Tensor]) -> None:
        self.load_state_dict(tensors)

    def save(self, path: Path, seen: Mapping[str, Any] | None = None) -> None:
        """`seen` says, for each part of its training, how much of the data that drew on."""
        with staged(path) as folder:
            write_tensors(folder / WEIGHTS, self.tensors())
            config = self.config.model_dump(mode="json")
            details = {"model": self.model_name, "config": config, "seen": dict(seen or {})}
            write_manifest(folder, "checkpoint", details)

    def fingerprint(self) -> str:
        """A hash of the weights, by which what was made with them is matched to them."""
        return hashlib.sha256(_serialised(self.tensors())).hexdigest()[:16]

    @classmethod
    def load(cls, path: Path, system: type | None = None) -> Self:
        """The model on the CPU, in evaluation mode, with gradients off."""
        stored = migrated(read_manifest(path, "checkpoint"))
        if stored.model != cls.model_name:
            raise WorldloomError(f"{path}: holds a {stored.model}, not a {cls.model_name}")
        try:
            with torch.autocast("cpu", enabled=False):  # or a computed weight would be in 16 bits
                model = cls.build(cls.config_type.model_validate(stored.config), system)
        except WorldloomError as error:
            raise WorldloomError(f"{path}: {error}") from error
        try:
            model.restore(renamed_weights(stored.model, load_file(path / WEIGHTS)))
        except (RuntimeError, AttributeError) as error:
            cause = " ".join(str(error).split())
            raise WorldloomError(f"{path}: its weights do not fit the class: {cause}") from None
        return model.eval().requires_grad_(False)


def load_one_of(path: Path, *models: type[SavedModel], system: type | None = None) -> Any:
    name = migrated(read_manifest(path, "checkpoint")).model
    for model in models:
        if model.model_name == name:
            return model.load(path, system)
    raise WorldloomError(
        f"{path}: holds a {name}, and this needs one of {', '.join(m.model_name for m in models)}"
    )


def load_configured(path: Path, place: str, name: str) -> Any:
    """The checkpoint of the arm or encoder that params.yaml has under `place`."""
    system = configured(place, name)
    return load_one_of(path, *system.models(), system=system.own_class())
