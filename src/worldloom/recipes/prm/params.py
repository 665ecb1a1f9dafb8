"""The `prm` section of params.yaml, and the checks that span its parts."""

from typing import Any, Self

from pydantic import Field, model_validator

from worldloom.pipeline.params import Name, Section
from worldloom.prm.config import Arm, DecoderTraining, OpenLoopConfig, PrmConfig, RssmConfig
from worldloom.recipes.prm.arms import resolve_arm
from worldloom.recipes.shared import Seeds, SharedParams
from worldloom.training.config import TrainConfig
from worldloom.worlds.games import Games, PlayConfig


class PrmSection(Section):
    games: Games
    seeds: Seeds
    arms: dict[Name, dict[str, Any]] = Field(min_length=1)
    play: PlayConfig
    model: PrmConfig
    rssm: RssmConfig
    train: TrainConfig
    refit: TrainConfig | None
    decoder: DecoderTraining
    eval: OpenLoopConfig


class PrmParams(SharedParams):
    prm: PrmSection

    def arm(self, name: str) -> Arm:
        return resolve_arm(self._given, name)

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        frames = max(
            self.prm.eval.steps + 1, *(self.arm(name).model.window for name in self.prm.arms)
        )
        if not frames <= self.prm.play.min_frames <= self.prm.play.max_frames:
            raise ValueError(
                f"prm.play.min_frames must be from the {frames} that training and scoring need to "
                "max_frames"
            )
        for name in self.prm.arms:
            self._require_adaptable(name)
        return self

    def _require_adaptable(self, name: str) -> None:
        arm = self.arm(name)
        if not arm.adapt:
            return
        key = f"prm.arms.{name}.adapt"
        counts = arm.adapt.episodes
        if arm.system != "prm" or not self.prm.games.unseen:
            raise ValueError(f"{key} needs system: prm, and a game in prm.games.unseen")
        if max(counts) > self.prm.play.episodes.decoder or len(set(counts)) < len(counts):
            raise ValueError(
                f"{key}.episodes lists each number once, up to prm.play.episodes.decoder, which is "
                f"{self.prm.play.episodes.decoder}"
            )
