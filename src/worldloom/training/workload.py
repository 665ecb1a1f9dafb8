"""The work that some params ask for, described without any data, for `worldloom check`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from worldloom.training.config import TrainConfig
from worldloom.training.hardware import Hardware


@dataclass(frozen=True)
class MadeUp:
    """One argument of a `loss`, by the shape of a row. Its values are uniform below `high`."""

    shape: Sequence[int]
    dtype: torch.dtype = torch.float32
    high: int = 1

    def rows(self, count: int) -> Tensor:
        shape = (count, *self.shape)
        if self.dtype.is_floating_point:
            return (self.high * torch.rand(shape)).to(self.dtype)
        return torch.randint(self.high, shape).to(self.dtype)


def made_up_frames(*shape: int) -> MadeUp:
    return MadeUp((*shape, 3), torch.uint8, 256)


@dataclass(frozen=True)
class Training:
    """A model that is trained `runs` times. `make` can be pickled, to run in another process."""

    name: str
    config: TrainConfig
    make: Callable[[], nn.Module]
    inputs: Sequence[MadeUp]
    runs: int = 1

    def batch(self, rows: int) -> tuple[Tensor, ...]:
        return tuple(part.rows(rows) for part in self.inputs)


@dataclass(frozen=True)
class Extraction:
    """A frozen model's pass over `frames`. `make` gives the model, a call and its frames."""

    name: str
    frames: int
    make: Callable[[Hardware], tuple[nn.Module, Callable[[], Any], int]]


@dataclass(frozen=True)
class Extent:
    """A source's videos, and their frames in all."""

    videos: int
    frames: int


@dataclass
class Workload:
    """`stores` has sizes in bytes, before compression. `notes` say what could not be described."""

    trainings: list[Training] = field(default_factory=list)
    extractions: list[Extraction] = field(default_factory=list)
    stores: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add(self, other: "Workload") -> None:
        self.trainings += other.trainings
        self.extractions += other.extractions
        self.stores |= other.stores
        self.notes += other.notes
