"""The `reason` section of params.yaml, and the checks that span its parts."""

from typing import Any, Self

from pydantic import Field, PositiveInt, model_validator

from worldloom.cjepa.arms import SlotArm
from worldloom.cjepa.config import MaskConfig, SlotPredictorConfig
from worldloom.cjepa.rollout import RolloutConfig
from worldloom.cjepa.vqa_config import VqaConfig
from worldloom.pipeline.params import Name, Section, resolve_arm
from worldloom.recipes.reason.paths import CONTROLS
from worldloom.recipes.shared import Seeds, SharedParams
from worldloom.slots.encoders import ObjectEncoderParams, SaviParams, has_geometry
from worldloom.sources.decoding import DecodeConfig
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
    encoders: dict[Name, ObjectEncoderParams]
    predictor: SlotPredictorConfig
    train: TrainConfig
    rollout: RolloutConfig
    vqa: VqaConfig
    report_videos: PositiveInt


class ReasonParams(SharedParams):
    mask: MaskConfig
    reason: ReasonSection

    def arm(self, name: str) -> SlotArm:
        defaults = self.reason.model_dump(include={"encoder", "predictor", "train"})
        defaults["mask"] = self.mask.model_dump()
        return resolve_arm(SlotArm, defaults, self.reason.arms[name], f"reason.arms.{name}")

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        reason = self.reason
        arms = {name: self.arm(name) for name in reason.arms}
        if taken := set(arms) & set(RESERVED_ARMS):
            raise ValueError(f"reason.arms.{taken.pop()}: that name belongs to a control")
        reads_tracks = reason.vqa.model.tracks and not reason.vqa.programs
        for encoder in {reason.encoder, *(arm.encoder for arm in arms.values())}:
            if encoder not in reason.encoders | reason.published_slots:
                raise ValueError(
                    f"encoder {encoder} is not in reason.encoders or reason.published_slots"
                )
            if reads_tracks and not has_geometry(reason.encoders.get(encoder)):
                raise ValueError(
                    f"the slots of encoder {encoder} have no geometry, so set "
                    "reason.vqa.model.tracks to null"
                )

        needs = {
            f"reason.encoders.{name}": encoder.clip_span
            for name, encoder in reason.encoders.items()
        }
        for name, arm in arms.items():
            if arm.encoder in reason.encoders:
                arm.require_slots(name, reason.encoders[arm.encoder].num_slots)
            arm.require_geometry(name, has_geometry(reason.encoders.get(arm.encoder)))
            if arm.image_loss and not isinstance(reason.encoders.get(arm.encoder), SaviParams):
                raise ValueError(
                    f"arm {name}: image_loss needs SAVi's decoder, and {arm.encoder} has none"
                )
            rollout = arm.predictor.history_span + reason.rollout.frames
            needs[f"arm {name}"] = max(arm.predictor.window_span, rollout)
        for part, frames in needs.items():
            if frames > reason.decode.min_frames:
                raise ValueError(
                    f"{part} needs videos of {frames} frames, so raise reason.decode.min_frames "
                    f"from {reason.decode.min_frames} to {frames}"
                )
        return self
