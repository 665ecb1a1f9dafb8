"""The `plan` section of params.yaml, and the checks that span its parts."""

from typing import Annotated, Any, Self

from pydantic import Field, PositiveInt, model_validator

from worldloom.cjepa.config import ActionModelConfig, MaskConfig
from worldloom.pipeline.params import Name, Section, resolve_arm
from worldloom.planning.config import PlannerConfig
from worldloom.planning.matching import MAX_SLOTS
from worldloom.planning.pusht.goals import GoalsConfig
from worldloom.planning.pusht.state import STATE_SLOTS
from worldloom.recipes.plan.arms import PlanningArm
from worldloom.recipes.plan.paths import FLOORS, STATE
from worldloom.recipes.shared import Seeds, SharedParams
from worldloom.slots.encoders import AnyEncoderParams, ColourParams, PatchParams, has_geometry
from worldloom.sources.decoding import FramesConfig
from worldloom.training.config import TrainConfig
from worldloom.worlds.pusht.dataset import PushTConfig


class PlanSection(Section):
    source: str
    seeds: Seeds
    arms: dict[Name, dict[str, Any]] = Field(min_length=1)
    world: PushTConfig
    decode: FramesConfig
    encoder: Name
    encoders: dict[Name, AnyEncoderParams] = Field(min_length=1)
    predictor: ActionModelConfig
    train: TrainConfig
    planner: PlannerConfig
    goals: GoalsConfig
    budget: PositiveInt
    efforts: list[Annotated[float, Field(gt=0)]]
    report_videos: PositiveInt


class PlanParams(SharedParams):
    mask: MaskConfig
    plan: PlanSection

    def arm(self, name: str) -> PlanningArm:
        defaults = self.plan.model_dump(include={"encoder", "predictor", "train", "planner"})
        return resolve_arm(
            PlanningArm,
            defaults | {"mask": self.mask.model_dump()},
            self.plan.arms[name],
            f"plan.arms.{name}",
        )

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        plan = self.plan
        if STATE in plan.encoders or set(plan.arms) & set(FLOORS):
            raise ValueError(f"no encoder may be named {STATE}, and no arm {' or '.join(FLOORS)}")
        if 1 in plan.efforts or len(set(plan.efforts)) < len(plan.efforts):
            raise ValueError("plan.efforts lists efforts other than 1, each once")
        for name, arm in ((name, self.arm(name)) for name in plan.arms):
            if arm.encoder not in (STATE, *plan.encoders):
                raise ValueError(f"encoder {arm.encoder} is not in plan.encoders")
            encoder = plan.encoders.get(arm.encoder)
            if has_geometry(encoder):
                raise ValueError(
                    f"encoder {arm.encoder} tracks objects through whole videos, and the planner "
                    "encodes single frames"
                )
            slots = encoder.num_slots if encoder else STATE_SLOTS
            arm.require_slots(name, slots)
            if isinstance(encoder, PatchParams):
                if arm.system != "dino_wm":
                    raise ValueError(
                        f"arm {name}: patches have no identity to anchor, so they need system: "
                        "dino_wm"
                    )
            elif slots > MAX_SLOTS:
                raise ValueError(
                    f"encoder {arm.encoder} has {slots} slots, and the planner matches up to "
                    f"{MAX_SLOTS}"
                )
            if arm.system == "simulator" and encoder:
                raise ValueError(f"arm {name}: system: simulator needs encoder: {STATE}")
            if arm.predictor.egocentric and encoder and not isinstance(encoder, ColourParams):
                raise ValueError(
                    f"arm {name}: predictor.egocentric needs geometric slots, and {arm.encoder}'s "
                    "are not"
                )
        return self
