"""The settings of the `warping` ACWM."""

from typing import ClassVar, Literal

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from worldloom.cdlam.config import AcwmPretraining, BaseAcwmConfig
from worldloom.training.config import TransformerConfig
from worldloom.training.init import Start

CELL = 8  # pixels a side of a token


class WarpingAcwmConfig(BaseAcwmConfig):
    motions: PositiveInt  # that each pixel's flow is a blend of
    flow_cell: Literal[1, 2, 4, 8]  # pixels a side, within which that blend is smooth
    channels: PositiveInt
    transformer: TransformerConfig
    drawn_frames: PositiveInt  # of each training window
    robust_scale: PositiveFloat  # the pixel error, in 0..1, past which the loss is linear
    flow_weight: NonNegativeFloat  # of the distance from the video's own optical flow
    repaint_cost: NonNegativeFloat  # of the residual outside holes, as a share of a pixel error's

    may_differ: ClassVar[tuple[str, ...]] = (
        "drawn_frames", "robust_scale", "flow_weight", "repaint_cost",
    )  # fmt: skip

    @property
    def patches(self) -> list[int]:
        return [CELL]


class WarpingAcwmPretraining(AcwmPretraining):
    model: WarpingAcwmConfig  # type: ignore[assignment]

    starts = (Start(("warping_acwm",), {"model": ""}),)
