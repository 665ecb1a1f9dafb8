"""The `cdlam` section of params.yaml, and the checks that span its parts."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveInt,
    SerializeAsAny,
    ValidationInfo,
    field_validator,
    model_validator,
)

from worldloom.cdlam.config import (
    AcwmPretraining,
    AuditConfig,
    BridgeTraining,
    LamPretraining,
    VideoTraining,
)
from worldloom.data.sources.recordings import ReadOptions
from worldloom.data.sources.splits import SHAPE_STEP, CroppedDecodeConfig
from worldloom.data.sources.timelines import rates_differ, stride_for
from worldloom.data.verbs import VerbConfig
from worldloom.data.worlds.tabletop.dataset import COMMAND_DIM, TabletopConfig
from worldloom.evaluation.latent_actions.cloning_config import CloningConfig
from worldloom.evaluation.latent_actions.conditions import EvalConfig
from worldloom.pipeline.params import Name, Section, Side
from worldloom.pipeline.systems import cdlam_systems, system_named, system_of
from worldloom.recipes.cdlam.arms import Arm, OwnArm, Stage1, resolve_arm
from worldloom.recipes.cdlam.commands import ActionsConfig
from worldloom.recipes.cdlam.masks_config import MaskingConfig
from worldloom.recipes.cdlam.paths import WORLD
from worldloom.recipes.shared import Seeds, SharedParams
from worldloom.training.init import Checkpoint

AnyPretraining = LamPretraining | AcwmPretraining


class Pretraining(Section):
    lam: SerializeAsAny[LamPretraining]
    acwm: SerializeAsAny[AcwmPretraining]

    @field_validator("lam", "acwm", mode="before")
    @classmethod
    def _of_its_system(cls, block: Any, info: ValidationInfo) -> Any:
        if not isinstance(block, dict):
            return block
        return system_of("cdlam.pretrain", str(info.field_name), block).settings(block)


class CdlamSection(Section):
    sources: dict[Name, str] = Field(min_length=1)
    read: dict[Name, ReadOptions]
    actions: ActionsConfig
    seeds: Seeds
    arms: dict[Name, dict[str, Any]] = Field(min_length=1)
    world: TabletopConfig
    decode: CroppedDecodeConfig
    frame_size: tuple[Side, Side]
    masks: MaskingConfig
    verbs: VerbConfig
    pretrain: Pretraining
    lam: Stage1
    acwm: VideoTraining
    bridge: BridgeTraining
    adapt: VideoTraining
    curve: list[NonNegativeInt]
    audit: AuditConfig
    eval: EvalConfig
    cloning: CloningConfig | None
    report_videos: PositiveInt


class CdlamParams(SharedParams):
    cdlam: CdlamSection

    def arm(self, name: str) -> Arm | OwnArm:
        return resolve_arm(self._given, name)

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        cdlam = self.cdlam
        if cdlam.actions.source and cdlam.actions.source not in cdlam.sources:
            raise ValueError(
                f"cdlam.actions.source is {cdlam.actions.source}, not one of cdlam.sources"
            )
        if unknown := set(cdlam.read) - set(cdlam.sources):
            raise ValueError(f"cdlam.read.{unknown.pop()}: not one of cdlam.sources")
        if unknown := set(cdlam.actions.wrist_cameras or ()) - set(cdlam.sources):
            raise ValueError(f"cdlam.actions.wrist_cameras: {unknown.pop()} is not a source")
        arms = [self.arm(name) for name in cdlam.arms]
        robots = [cdlam.actions.source] if cdlam.actions.source else cdlam.sources
        built_in = any(Path(cdlam.sources[name]) == WORLD / "robot" for name in robots)
        for arm in arms:
            system_named("cdlam.arms", arm.system).check(
                arm, cdlam.frame_size, cdlam.eval.frames, COMMAND_DIM if built_in else None
            )
        for lam, pretraining in self._pairings():
            acwm = pretraining.model
            for patch in (*(lam.model.patches if lam else ()), *acwm.patches):
                if any(side % patch for side in cdlam.frame_size):
                    raise ValueError(
                        f"cdlam.frame_size must be in multiples of the models' patch, {patch}"
                    )
                if cdlam.decode.keep_shape and SHAPE_STEP % patch:
                    raise ValueError(
                        f"cdlam.decode.keep_shape gives sides in steps of {SHAPE_STEP} pixels, "
                        f"which a patch of {patch} does not fit"
                    )
            if (
                lam
                and lam.transposed
                and (len(set(cdlam.frame_size)) > 1 or cdlam.decode.keep_shape)
            ):
                raise ValueError(
                    "a LAM's `transposed` needs a square cdlam.frame_size: set it to 0"
                )
            system_named("cdlam.pretrain.acwm", pretraining.system).check(
                pretraining, lam and lam.model
            )
            if (frames := max(acwm.frames, cdlam.eval.frames) + 1) > cdlam.decode.min_frames:
                raise ValueError(
                    f"the world model needs videos of {frames} frames: raise "
                    "cdlam.decode.min_frames"
                )
        if (cdlam.masks.frames_per_video or frames) <= cdlam.eval.frames:
            raise ValueError("cdlam.masks.frames_per_video must be above cdlam.eval.frames")
        for where, train, network, reads_latents in self._trainings():
            if train.init:
                self._require_start(train.init, where, network, reads_latents)
        (height, width), decoded = cdlam.frame_size, cdlam.decode.size
        if cdlam.decode.fit == "crop" and decoded[0] * width != decoded[1] * height:
            raise ValueError(
                "cdlam.decode.fit is crop, so cdlam.decode.size needs the shape of "
                f"cdlam.frame_size, such as [{2 * height}, {2 * width}]"
            )
        return self

    def lam_of(self, arm: Arm) -> LamPretraining | None:
        """What describes its LAM's network, unless that is not trained here."""
        own = arm.own_lam or self.cdlam.pretrain.lam
        return own if isinstance(own, LamPretraining) else None

    def _pairings(self) -> Iterator[tuple[LamPretraining | None, AcwmPretraining]]:
        """Each LAM with the ACWM that reads it. One that is not trained here is tried now."""
        yield self.cdlam.pretrain.lam, self.cdlam.pretrain.acwm
        for name in self.cdlam.arms:
            if isinstance(arm := self.arm(name), Arm):
                if not (lam := self.lam_of(arm)):
                    if arm.lam.planted_bias:
                        raise ValueError(f"cdlam.arms.{name}.lam.planted_bias needs a trained LAM")
                    system = cdlam_systems(self._given["cdlam"], name)["lam"]
                    system.check(arm.own_lam, self.cdlam.decode.size)
                yield lam, arm.pretrain_acwm

    def _trainings(self) -> Iterator[tuple[str, VideoTraining, AnyPretraining | None, bool]]:
        """Each by its key, with the block that describes its network, of which a bridge has none,
        and whether that network has the shared LAM's latents."""
        pretrain = self.cdlam.pretrain
        yield "cdlam.pretrain.lam.train", pretrain.lam.train, pretrain.lam, True
        yield "cdlam.pretrain.acwm.train", pretrain.acwm.train, pretrain.acwm, True
        for name in self.cdlam.arms:
            if isinstance(arm := self.arm(name), Arm):
                key, acwm, shared = f"cdlam.arms.{name}", arm.pretrain_acwm, not arm.own_lam
                yield f"{key}.pretrain_acwm.train", acwm.train, acwm, shared
                yield f"{key}.adapt", arm.adapt, acwm, shared and not arm.true_commands
                if lam := not arm.true_commands and self.lam_of(arm):
                    yield f"{key}.lam.options.train", lam.train, lam, shared
                    yield f"{key}.lam.train", arm.lam.train, lam, shared
                if not arm.true_commands:
                    yield f"{key}.acwm", arm.acwm, acwm, shared
                    yield f"{key}.bridge.train", arm.bridge.train, None, shared

    def _require_start(
        self, init: Checkpoint, where: str, pretraining: AnyPretraining | None, reads_latents: bool
    ) -> None:
        """Later stages go on with the networks of `pretrain`, so their `init` must be of those."""
        cdlam = self.cdlam
        if pretraining:
            if wrong := init.wrong_kind(*pretraining.starts[0].models):
                raise ValueError(f"{where}.init: {wrong}")
            part = "lam" if isinstance(pretraining, LamPretraining) else "acwm"
            init.require(where, "", f"cdlam.pretrain.{part}.model", pretraining.model)
            init.require(where, "size", "cdlam.frame_size", cdlam.frame_size)
            if (fit := init.stored.config.get("fit", "squeeze")) != cdlam.decode.fit:
                misfit = init.misfit("cdlam.decode.fit", cdlam.decode.fit, fit)
                raise ValueError(f"{where}.init: {misfit}. Write that.")
        if reads_latents:
            latents = cdlam.pretrain.lam.model.latent_dim
            init.require(where, "latent_dim", "cdlam.pretrain.lam.model.latent_dim", latents)
        # Other sources' rates are known once they are decoded.
        if all(Path(source).parent == WORLD for source in cdlam.sources.values()):
            fps = cdlam.world.fps / stride_for(cdlam.world.fps, cdlam.decode.max_fps)
            if rates_differ(fps, theirs := init.stored.config.get("fps")):
                key = "the frame rate, from cdlam.world.fps and cdlam.decode.max_fps,"
                raise ValueError(f"{where}.init: {init.misfit(key, fps, theirs)}")
