"""The settings of the `layered` LAM and ACWM."""

from typing import Any, ClassVar, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from worldloom.cdlam.config import (
    AcwmConfig,
    AcwmPretraining,
    BaseLamConfig,
    DecoderConfig,
    LamPretraining,
    VideoTransformerConfig,
)
from worldloom.pipeline.params import Section
from worldloom.training.config import TransformerConfig
from worldloom.training.init import Start

CELL = 8  # pixels a side of a token
FLOW_CELL = 4  # pixels a side of a cell of the local flow

USUAL_BLOCK = {"layers": 1, "width": 64, "heads": 4, "mlp_dim": 128}
USUAL_DECODER = {
    "layers": {
        "moving": 1,
        "channels": 16,
        "inpaint": True,
        "sparsity": 2e-4,
        "transformer": USUAL_BLOCK,
    },
    "video_transformer": None,
}


class LayersConfig(Section):
    moving: PositiveInt  # layers over the background
    channels: PositiveInt
    inpaint: bool = False  # guess what a layer hides from the pixels around it
    sparsity: NonNegativeFloat = 0  # the loss for layers that cover the whole frame
    transformer: TransformerConfig

    may_differ: ClassVar[tuple[str, ...]] = ("sparsity",)

    def can_start_from(self, other: "LayersConfig") -> bool:
        depth = min(self.transformer.layers, other.transformer.layers)
        shallow = self.transformer.model_copy(update={"layers": depth})
        return self.model_copy(update={"transformer": shallow}) == other


class LayeredDecoderConfig(DecoderConfig):
    """Moving `layers` warp the first frame, and a video transformer corrects that."""

    layers: LayersConfig | None
    video_transformer: VideoTransformerConfig | None  # type: ignore[assignment]

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if not (self.layers or self.video_transformer):
            raise ValueError("needs layers, a video_transformer or both")
        return self

    @property
    def patches(self) -> list[int]:
        return [CELL] * bool(self.layers) + (super().patches if self.video_transformer else [])


class LayeredLamConfig(BaseLamConfig):
    encoder: TransformerConfig
    decoder: LayeredDecoderConfig
    local_flow: bool
    holding: bool = False  # z's last value is then 1 for a grasp and -1 for a release

    @property
    def learned_dim(self) -> int:
        return self.latent_dim - self.holding

    @property
    def patches(self) -> list[int]:
        return [self.patch, *self.decoder.patches]

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.local_flow and self.patch % FLOW_CELL:
            raise ValueError(f"local_flow needs a patch that is a multiple of {FLOW_CELL}")
        if self.holding and not (self.decoder.layers and self.learned_dim):
            raise ValueError("holding needs decoder.layers, and a latent_dim above 1")
        return self


class LayeredLamPretraining(LamPretraining):
    model: LayeredLamConfig  # type: ignore[assignment]
    motion_prior: float = Field(ge=0, le=1)  # the share of the steps that it lasts

    starts = (Start(("layered_lam",), {"model": ""}),)
    usual: ClassVar[dict[str, Any]] = {
        "model": {
            "latent_dim": 32,
            "patch": 8,
            "local_flow": True,
            "holding": True,
            "encoder": USUAL_BLOCK | {"layers": 2},
            "decoder": USUAL_DECODER,
        },
        "kl_weight": 1e-5,
        "motion_prior": 0.1,
        "train": {"steps": 1200, "batch_size": 16, "lr": 4e-3, "optimizer": "muon"},
    }


class LayeredAcwmConfig(AcwmConfig):
    decoder: LayeredDecoderConfig
    objective: Literal["regression", "rectified_flow"]
    drawn_frames: PositiveInt | None
    carried: NonNegativeInt = 0  # layers that the body can take up in turn, and put down
    robust_scale: PositiveFloat | None = None  # the pixel error, in 0..1, past which loss is linear

    may_differ: ClassVar[tuple[str, ...]] = ("drawn_frames", "robust_scale")

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.objective == "rectified_flow" and not self.decoder.video_transformer:
            raise ValueError(
                "rectified_flow needs a decoder.video_transformer, which reads the noisy video"
            )
        if self.carried and not self.decoder.layers:
            raise ValueError("carried needs decoder.layers")
        return self


class LayeredAcwmPretraining(AcwmPretraining):
    model: LayeredAcwmConfig
    start_from_lam: bool

    starts = (Start(("layered_acwm",), {"model": ""}),)
    usual: ClassVar[dict[str, Any]] = {
        "model": {
            "frames": 12,
            "objective": "regression",
            "decoder": USUAL_DECODER,
            "carried": 2,
            "robust_scale": 0.03,
            "drawn_frames": 2,
            "latent_dropout": 0,
        },
        "start_from_lam": True,
        "train": {"steps": 600, "batch_size": 16, "lr": 2e-3, "optimizer": "muon"},
    }

    @property
    def takes_layers(self) -> bool:
        """Whether its first weights are the LAM's. Those of an `init` come before them."""
        return self.start_from_lam and not self.train.init


def check_acwm(config: LayeredAcwmPretraining, lam: BaseLamConfig | None) -> None:
    """Refuse an ACWM that needs a part which this LAM lacks. None is one not trained here."""
    own = config.model.decoder.layers
    lams = lam.decoder.layers if isinstance(lam, LayeredLamConfig) else None
    if config.takes_layers and not (own.can_start_from(lams) if own and lams else own == lams):
        raise ValueError(
            "cdlam.pretrain.acwm.start_from_lam needs the same decoder.layers in both models, but "
            "for more transformer layers. With another LAM, set it to false."
        )
    if config.model.carried and not (isinstance(lam, LayeredLamConfig) and lam.holding):
        raise ValueError(
            "cdlam.pretrain.acwm.model.carried needs cdlam.pretrain.lam.model.holding, which only "
            "the layered LAM has. With another LAM, set it to 0."
        )
