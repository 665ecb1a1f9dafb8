"""The `prm` section of params.yaml, its arms, and the checks that span its parts."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, model_validator

from worldloom.baselines.rssm.config import RssmArm, RssmSettings
from worldloom.data.worlds.games import Console, Games, PlayConfig
from worldloom.pipeline.arms import inherited
from worldloom.pipeline.params import BUILT_IN, Name, Section, value_at
from worldloom.pipeline.systems import system_of
from worldloom.prm.config import (
    Arm,
    DecoderTraining,
    OpenLoopConfig,
    OwnArm,
    PrmSettings,
    SteeringConfig,
)
from worldloom.recipes.shared import Inherited, Seeds, SharedParams
from worldloom.training.config import TrainConfig

DEFAULTS = {"model": "prm.model", "rssm": "prm.rssm", "train": "prm.train"}


def resolve_arm(params: Mapping[str, Any], name: str) -> Arm:
    system = system_of("prm.arms", name, value_at(params, f"prm.arms.{name}"))
    parts = {part: key for part, key in DEFAULTS.items() if part != "rssm" or system.name == "rssm"}
    arm: Arm = system.settings(inherited(params, system.key, parts))
    return arm


class PrmSection(Section):
    source: str = Field(default=BUILT_IN, min_length=1)
    games: Games
    seeds: Seeds
    arms: dict[Name, dict[str, Any]] = Field(min_length=1)
    play: PlayConfig
    model: Inherited[PrmSettings]
    rssm: Inherited[RssmSettings]
    train: TrainConfig
    decoder: DecoderTraining
    eval: OpenLoopConfig
    steering: SteeringConfig | None = None


class PrmParams(SharedParams):
    prm: PrmSection

    def arm(self, name: str) -> Arm:
        return resolve_arm(self._given, name)

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        frames = max(
            self.prm.eval.steps + self.prm.eval.context,
            *(self.arm(name).model.window for name in self.prm.arms),
        )
        if not frames <= self.prm.play.min_frames <= self.prm.play.max_frames:
            raise ValueError(
                f"prm.play.min_frames must be from the {frames} that training and scoring need to "
                "max_frames"
            )
        for name in self.prm.arms:
            self._require_adaptable(name)
            self._require_starts(name)
            shape = {"size": self.prm.play.size, "actions": Console.actions}
            system_of("prm.arms", name, self.prm.arms[name]).check(self.arm(name), shape)
        return self

    def _require_starts(self, name: str) -> None:
        arm, games, size = self.arm(name), self.prm.games, self.prm.play.size
        scored = games.known + games.unseen
        width = None if isinstance(arm, OwnArm) else arm.model.latent_dim
        if isinstance(arm, RssmArm):
            scored = games.known[: arm.rssm.max_games]
            width = arm.rssm.deterministic_dim + arm.rssm.stochastic_dim
        inits = {f"prm.arms.{name}.{key}": init for key, init in arm.inits().items()}
        if decoder := self.prm.decoder.train.init:
            inits["prm.decoder.train"] = decoder
            decoder.require("prm.decoder.train", "latent_dim", f"arm {name}'s latent_dim", width)
        for where, init in inits.items():
            init.require(where, "size", "prm.play.size", size)
            if self.prm.source == BUILT_IN:
                init.require(
                    where, "games", f"the list of games that arm {name} is scored on", scored
                )

    def _require_adaptable(self, name: str) -> None:
        arm = self.arm(name)
        if not arm.adapt:
            return
        key = f"prm.arms.{name}.adapt"
        counts = arm.adapt.episodes
        if isinstance(arm, RssmArm | OwnArm) or not self.prm.games.unseen:
            raise ValueError(
                f"{key} needs system prm or prm_stable, and a game in prm.games.unseen"
            )
        if max(counts) > self.prm.play.episodes.decoder or len(set(counts)) < len(counts):
            raise ValueError(
                f"{key}.episodes lists each number once, up to prm.play.episodes.decoder, which is "
                f"{self.prm.play.episodes.decoder}"
            )
