"""The `reason` section of params.yaml, and the checks that span its parts."""

from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import Field, PositiveInt, model_validator

from worldloom.cjepa.arms import SlotArm
from worldloom.cjepa.config import MaskConfig, RolloutConfig, SlotPredictorConfig
from worldloom.cjepa.vqa_config import VqaConfig
from worldloom.pipeline.params import Name, Section
from worldloom.pipeline.systems import system_named, system_of
from worldloom.recipes.reason.arms import resolve_arm
from worldloom.recipes.reason.paths import CONTROLS
from worldloom.recipes.shared import Seeds, SharedParams
from worldloom.slots.layout import EncoderSettings, SlotLayout
from worldloom.sources.decoding import DecodeConfig
from worldloom.store.sequences import SequenceStore
from worldloom.training.config import TrainConfig
from worldloom.worlds.collisions.dataset import WorldConfig

RESERVED_ARMS = (*CONTROLS, "copy")


class ReasonSection(Section):
    source: str
    seeds: Seeds
    arms: dict[Name, dict[str, Any]] = Field(min_length=1)
    world: WorldConfig
    decode: DecodeConfig
    published_slots: dict[Name, str]
    encoder: Name
    encoders: dict[Name, dict[str, Any]]
    predictor: SlotPredictorConfig
    train: TrainConfig
    rollout: RolloutConfig
    vqa: VqaConfig
    report_videos: PositiveInt


class ReasonParams(SharedParams):
    mask: MaskConfig
    reason: ReasonSection

    @cached_property
    def encoders(self) -> dict[str, EncoderSettings]:
        blocks = self.reason.encoders.items()
        return {name: system_of("reason.encoders", name, b).settings(b) for name, b in blocks}

    @cached_property
    def _layouts(self) -> dict[str, SlotLayout]:
        found = {name: e.layout(self.reason.decode.size) for name, e in self.encoders.items()}
        for name, path in self.reason.published_slots.items():
            found[name] = SlotLayout(None, None)
            if Path(path).exists():  # or DVC says that it is missing
                stored = SlotLayout.of(SequenceStore(Path(path), "slots"))
                found[name] = SlotLayout(stored.num_slots, stored.slot_dim)
        return found

    def layout(self, encoder: str) -> SlotLayout:
        if encoder not in self._layouts:
            raise ValueError(
                f"encoder {encoder} is not in reason.encoders or reason.published_slots"
            )
        return self._layouts[encoder]

    def arm(self, name: str) -> SlotArm:
        return resolve_arm(self._given, name, self.layout)

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        reason = self.reason
        arms = {name: self.arm(name) for name in reason.arms}
        if taken := set(arms) & set(RESERVED_ARMS):
            raise ValueError(f"reason.arms.{taken.pop()}: that name belongs to a control")
        reads_tracks = reason.vqa.model.tracks and not reason.vqa.programs
        for encoder in {reason.encoder, *(arm.encoder for arm in arms.values())}:
            if not self.layout(encoder).has_geometry and reads_tracks:
                raise ValueError(
                    f"the slots of encoder {encoder} have no geometry, so set "
                    "reason.vqa.model.tracks to null"
                )

        needs = {f"reason.encoders.{name}": e.clip_span for name, e in self.encoders.items()}
        for name, arm in arms.items():
            system_named("reason.arms", arm.system).check(arm, self.layout(arm.encoder))
            rollout = arm.predictor.history_span + reason.rollout.frames
            needs[f"arm {name}"] = max(arm.predictor.window_span, rollout)
        for part, frames in needs.items():
            if frames > reason.decode.min_frames:
                raise ValueError(
                    f"{part} needs videos of {frames} frames, so raise reason.decode.min_frames "
                    f"from {reason.decode.min_frames} to {frames}"
                )
        return self
