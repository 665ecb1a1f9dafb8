"""Checkpoints: safetensors weights (normalisers included) beside a JSON config."""

import hashlib
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from pydantic import BaseModel
from safetensors.torch import load_model, save, save_model
from torch import nn

from worldloom.errors import WorldloomError
from worldloom.store.folders import read_manifest, staged, write_manifest

WEIGHTS = "model.safetensors"


def saved_model_name(path: Path) -> str:
    return str(read_manifest(path, "checkpoint")["model"])


class SavedModel(nn.Module):
    """A model that is built from one config, and so can be saved and loaded."""

    model_name: ClassVar[str]
    config_type: ClassVar[type[BaseModel]]
    config: Any

    def save(self, path: Path) -> None:
        with staged(path) as folder:
            save_model(self, str(folder / WEIGHTS))
            config = self.config.model_dump(mode="json")
            write_manifest(folder, "checkpoint", {"model": self.model_name, "config": config})

    def fingerprint(self) -> str:
        """A hash of the weights, by which what was made with them is matched to them."""
        weights = {
            name: value.cpu().contiguous().clone() for name, value in self.state_dict().items()
        }
        return hashlib.sha256(save(weights)).hexdigest()[:16]

    @classmethod
    def load(cls, path: Path) -> Self:
        """The model on the CPU, in evaluation mode, with gradients off."""
        details = read_manifest(path, "checkpoint")
        if details["model"] != cls.model_name:
            raise WorldloomError(f"{path}: holds a {details['model']}, not a {cls.model_name}")
        with torch.autocast("cpu", enabled=False):  # or a computed weight would be made in 16 bits
            model = cls(cls.config_type.model_validate(details["config"]))
        load_model(model, path / WEIGHTS)
        return model.eval().requires_grad_(False)
