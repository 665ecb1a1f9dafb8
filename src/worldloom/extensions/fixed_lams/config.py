"""The `options` of each LAM that is not trained here."""

from pydantic import Field, JsonValue, PositiveInt

from worldloom.pipeline.params import Name, Section
from worldloom.training.init import Checkpoint


class FlowConfig(Section):
    system: str
    latent_dim: PositiveInt = 32


class FeaturesConfig(FlowConfig):
    model: str = "facebook/dinov2-small"
    image_size: int = Field(default=112, ge=28, multiple_of=14)


class CheckpointConfig(Section):
    system: str
    init: Checkpoint


class TableConfig(Section):
    system: str
    path: str | dict[Name, str]  # one for all sources, or one for each


class OwnLamConfig(Section, extra="allow"):
    """Its other keys are the arguments of the user's class."""

    __pydantic_extra__: dict[str, JsonValue]
    system: str
