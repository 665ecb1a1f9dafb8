"""The settings of PRM, its RSSM baseline and an arm of either."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from worldloom.pipeline.params import Section
from worldloom.training.config import TrainConfig, TransformerConfig

Attention = Literal["action_query", "self"]


class EncoderConfig(Section):
    # Of the stem, then of each of the four stages.
    channels: list[PositiveInt] = Field(min_length=5, max_length=5)
    stem_stride: PositiveInt


class Remedies(Section):
    """The defaults add nothing, which is PRM as published."""

    variance_weight: NonNegativeFloat = 0
    min_std: float = Field(default=0.4, gt=0, lt=1)
    covariance_weight: NonNegativeFloat = 0
    inverse_weight: NonNegativeFloat = 0
    keypoints: NonNegativeInt = 0
    residual: bool = False
    # The variance terms need several sequences of a game in one batch.
    sequences_per_game: PositiveInt = 4


class PrmConfig(Section):
    latent_dim: int = Field(ge=2)
    window: int = Field(ge=2)
    encoder: EncoderConfig
    transformer: TransformerConfig
    attention: Attention
    stop_gradient: bool
    remedies: Remedies


class RssmConfig(Section):
    deterministic_dim: PositiveInt
    stochastic_dim: PositiveInt
    channels: PositiveInt
    kl_weight: NonNegativeFloat
    free_nats: NonNegativeFloat
    # The share of the KL's gradient that trains the prior; the rest regularises the posterior.
    kl_balance: float = Field(default=0.8, ge=0, le=1)
    max_games: PositiveInt | None = None  # the first known ones, since each has its own model


class Adaptation(Section):
    """Learning each unseen game from each number of `episodes`."""

    episodes: list[PositiveInt] = Field(min_length=1)
    train: TrainConfig
    refit: TrainConfig | None = None


class Arm(Section):
    system: str = "prm"
    model: PrmConfig
    rssm: RssmConfig
    train: TrainConfig
    refit: TrainConfig | None
    adapt: Adaptation | None = None


class DecoderTraining(Section):
    channels: PositiveInt
    frames_per_game: PositiveInt
    train: TrainConfig


class OpenLoopConfig(Section):
    steps: int = Field(ge=5)
    starts: PositiveInt
