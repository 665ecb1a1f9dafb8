"""The `plan` section of params.yaml, and the checks that span its parts."""

from typing import Annotated, Any, Self

from pydantic import Field, PositiveInt, model_validator

from worldloom.cjepa.action_predictor import ActionPredictorConfig
from worldloom.cjepa.arms import ActionArm
from worldloom.cjepa.controller import PlannerConfig
from worldloom.cjepa.masking import MaskConfig
from worldloom.cjepa.matching import MAX_SLOTS
from worldloom.params import Name, Section, resolve_arm
from worldloom.recipes.plan.encoders import STATE_SLOTS, AnyEncoderParams, ColourParams
from worldloom.recipes.plan.goals import GoalsConfig
from worldloom.recipes.plan.paths import FLOORS, STATE
from worldloom.recipes.shared import Seeds, SharedParams
from worldloom.sources.decoding import FramesConfig
from worldloom.training.loop import TrainConfig
from worldloom.worlds.pusht.dataset import PushTConfig


class PlanSection(Section):
    source: str
    seeds: Seeds
    arms: dict[Name, dict[str, Any]] = Field(min_length=1)
    world: PushTConfig
    decode: FramesConfig
    encoder: Name
    encoders: dict[Name, AnyEncoderParams] = Field(min_length=1)
    predictor: ActionPredictorConfig
    train: TrainConfig
    planner: PlannerConfig
    goals: GoalsConfig
    budget: PositiveInt
    efforts: list[Annotated[float, Field(gt=0)]]
    report_videos: PositiveInt


class PlanParams(SharedParams):
    mask: MaskConfig
    plan: PlanSection

    def arm(self, name: str) -> ActionArm:
        defaults = self.plan.model_dump(include={"encoder", "predictor", "train"})
        return resolve_arm(
            ActionArm,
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
        slots = {STATE: STATE_SLOTS} | {
            name: (found.colours if isinstance(found, ColourParams) else found.model).num_slots
            for name, found in plan.encoders.items()
        }
        for name, arm in ((name, self.arm(name)) for name in plan.arms):
            if arm.encoder not in slots:
                raise ValueError(f"encoder {arm.encoder} is not in plan.encoders")
            if not arm.mask.num_slots < slots[arm.encoder] <= MAX_SLOTS:
                raise ValueError(
                    f"mask.num_slots is {arm.mask.num_slots} for arm {name} of plan, and must be "
                    "below "
                    f"the {slots[arm.encoder]} slots of encoder {arm.encoder}, which may have up "
                    f"to {MAX_SLOTS}"
                )
            if (
                arm.predictor.egocentric
                and arm.encoder != STATE
                and not isinstance(plan.encoders[arm.encoder], ColourParams)
            ):
                raise ValueError(
                    f"arm {name}: predictor.egocentric needs geometric slots, and {arm.encoder}'s "
                    "are not"
                )
        return self
