"""The settings of the RSSM. Its training sequences are those of `prm.model`."""

from pydantic import Field, NonNegativeFloat, PositiveInt

from worldloom.pipeline.params import Section
from worldloom.prm.config import Arm, EncoderConfig
from worldloom.training.init import Start


class RssmSettings(Section):
    """`prm.rssm` in params.yaml."""

    deterministic_dim: PositiveInt
    stochastic_dim: PositiveInt
    channels: PositiveInt
    kl_weight: NonNegativeFloat
    free_nats: NonNegativeFloat
    # Three convolutions, as in Dreamer, in the place of PRM's ResNet. With the ResNet, a small RSSM
    # often overlooks the player.
    plain_encoder: bool = False
    # The share of the KL's gradient that trains the prior; the rest regularises the posterior.
    kl_balance: float = Field(default=0.8, ge=0, le=1)
    max_games: PositiveInt | None = None  # the first known ones, since each has its own model

    may_differ = ("kl_weight", "free_nats", "kl_balance", "max_games")


class RssmConfig(RssmSettings):
    encoder: EncoderConfig
    size: tuple[PositiveInt, PositiveInt]
    actions: PositiveInt
    games: list[str]


class RssmArm(Arm):
    system: str = "rssm"
    rssm: RssmSettings

    starts = (Start(("rssm",), {"rssm": "", "model.encoder": "encoder"}),)
