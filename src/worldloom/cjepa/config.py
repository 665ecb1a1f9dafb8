"""The settings of C-JEPA's masks and predictors, and of an arm of `reason` or `plan`."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    Field,
    JsonValue,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import PARAMS_FILE, Name, Section
from worldloom.training.config import TrainConfig, TransformerConfig


class MaskConfig(Section):
    """Every strategy masks as many tokens as masking `num_slots` whole objects would."""

    num_slots: NonNegativeInt
    strategy: Literal["object", "token", "tube"] = "object"
    count: Literal["fixed", "up_to"] = "fixed"
    tubes: PositiveInt = 4
    redraw: bool = True


class WindowConfig(Section):
    """The frames that any predictor is given and asked for."""

    history: int = Field(ge=2)
    future: PositiveInt
    frameskip: PositiveInt
    normalise: bool

    @property
    def history_span(self) -> int:
        """Video frames that a rollout needs: one history for each of the `frameskip` streams."""
        return self.history * self.frameskip

    @property
    def window_span(self) -> int:
        """Video frames from the first to the last of a training window."""
        return (self.history + self.future - 1) * self.frameskip + 1


class PredictorConfig(WindowConfig):
    transformer: TransformerConfig
    residual: bool


class PairConfig(Section):
    width: PositiveInt
    reach: PositiveFloat  # in frame widths; the term fades to nothing at this distance


class RelationsConfig(Section):
    """What the predictor makes of slots that have geometry."""

    velocities: bool
    pairs: PairConfig | None
    attention: Literal["own", "all"]
    loss: Literal["smooth_l1", "mse"]
    mirror: Literal["all", "horizontal", "none"]


class SlotPredictorConfig(PredictorConfig):
    relations: RelationsConfig | None = None


class ActionWindowConfig(WindowConfig):
    future: Literal[1] = 1
    egocentric: bool
    single_frame_share: float = Field(ge=0, le=1)
    # Normalising leaves no slot value a finer scale than this share of the widest one's.
    scale_floor: float = Field(default=0, ge=0, le=1)
    # The slots that count in a plan's cost. Training replaces `auto` by those that it finds.
    steered_slots: Literal["auto"] | Annotated[list[NonNegativeInt], Field(min_length=1)] | None = (
        None
    )


class ActionModelConfig(ActionWindowConfig, PredictorConfig):
    conditioning: Literal["tokens", "concatenated"]


class RolloutConfig(Section):
    frames: PositiveInt
    starts: PositiveInt


class Arm(Section):
    system: str = "cjepa"
    encoder: Name
    mask: MaskConfig
    train: TrainConfig

    masks: ClassVar[bool] = False
    unused: ClassVar[tuple[str, ...]] = ()  # keys of the recipe's `predictor`

    @model_validator(mode="before")
    @classmethod
    def _without_unused(cls, values: Any) -> Any:
        """So that an arm is shown as it is, and is not retrained for a setting that it ignores."""
        if not isinstance(values, dict):
            return values
        if isinstance(shape := values.get("predictor"), dict):
            values = values | {"predictor": {k: v for k, v in shape.items() if k not in cls.unused}}
        return values if cls.masks else values | {"mask": {"num_slots": 0}}

    def require_slots(self, name: str, slots: int | None) -> None:
        if slots is not None and self.mask.num_slots >= slots:
            raise WorldloomError(
                f"{PARAMS_FILE}: mask.num_slots is {self.mask.num_slots} for arm {name}, and must "
                f"be below the {slots} slots of encoder {self.encoder}"
            )


class ImageLoss(Section):
    weight: PositiveFloat
    share: float = Field(default=1, gt=0, le=1)  # of the predicted frames that are rendered


class SlotArm(Arm):
    predictor: WindowConfig
    image_loss: ImageLoss | None = None


class CjepaArm(SlotArm):
    masks = True
    predictor: SlotPredictorConfig


class AutoregressiveArm(SlotArm):
    unused = ("relations",)
    predictor: PredictorConfig


class OwnSlotArm(SlotArm):
    unused = ("relations", "transformer", "residual")
    options: dict[str, JsonValue] = Field(default_factory=dict)


class ActionArm(Arm):
    predictor: ActionWindowConfig

    reads_patches: ClassVar[bool] = False  # which have no identity that a mask could anchor
    reads_pixels: ClassVar[bool] = True


class CjepaActionArm(ActionArm):
    masks = True
    predictor: ActionModelConfig


class DinoWmArm(ActionArm):
    reads_patches = True
    predictor: ActionModelConfig


class SimulatorArm(ActionArm):
    """It has no model, and plans on the true dynamics."""

    reads_pixels = False
    unused = ("conditioning", "transformer", "residual")


class OwnActionArm(ActionArm):
    reads_patches = True
    unused = ("conditioning", "transformer", "residual")
    options: dict[str, JsonValue] = Field(default_factory=dict)
