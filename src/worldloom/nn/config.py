"""The shape of a transformer. It needs no torch, so that params are quick to read."""

from typing import Self

from pydantic import (
    Field,
    PositiveInt,
    model_validator,
)

from worldloom.pipeline.params import Section


class TransformerConfig(Section):
    layers: PositiveInt
    width: PositiveInt
    heads: PositiveInt
    mlp_dim: PositiveInt
    head_dim: PositiveInt | None = None  # by default width / heads
    dropout: float = Field(default=0.0, ge=0, lt=1)

    @model_validator(mode="after")
    def _heads_fit(self) -> Self:
        if self.head_dim is None and self.width % self.heads:
            raise ValueError(f"width {self.width} is not a multiple of heads {self.heads}")
        return self
