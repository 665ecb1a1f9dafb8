"""A user's video world model, behind the interface of an ACWM whose latents are the commands."""

import random

import numpy as np
import torch
from torch import Tensor

from worldloom.pipeline.plugins import OwnClass, shape_of
from worldloom.recipes.cdlam.arms import OwnArm
from worldloom.training.hardware import no_autocast

PROTOCOL = (
    "A video world model is made as Name(**options). Its rollout(frame, commands) takes a frame "
    "(H, W, 3) uint8 and commands (T, A) to the T frames that follow, (T, H, W, 3) uint8."
)


class OwnVideoModel:
    def __init__(self, arm: OwnArm) -> None:
        self.own = OwnClass.named(arm.system, PROTOCOL)
        self.own.require_method("rollout", "frame", "commands")
        self.module = self.own.make({}, arm.options)
        if isinstance(self.module, torch.nn.Module):
            self.module.eval()

    def _video(self, frame: np.ndarray, commands: np.ndarray, seed: int) -> np.ndarray:
        # Every condition of a clip gets the same noise, as it does from an ACWM.
        random.seed(seed)
        np.random.seed(seed)
        torch.manual_seed(seed)
        found = self.module.rollout(frame.copy(), commands.astype(np.float32))
        video = np.asarray(found.cpu() if isinstance(found, Tensor) else found)
        wanted = (len(commands), *frame.shape)
        if video.shape != wanted or video.dtype != np.uint8:
            raise self.own.refusal(f"gives {shape_of(video)}, and not {wanted} uint8")
        return video

    @torch.no_grad()
    def rollout(self, frame: np.ndarray, commands: np.ndarray, seed: int) -> np.ndarray:
        """Videos (B, T, H, W, 3) for frames (B, H, W, 3) and commands (B, T, A)."""
        with no_autocast():
            return np.stack(
                [self._video(*pair, seed) for pair in zip(frame, commands, strict=True)]
            )


def check_video_model(
    arm: OwnArm, size: tuple[int, int], frames: int, command_dim: int | None
) -> None:
    """Where the commands' size is not yet known, only its signatures can be checked."""
    model = OwnVideoModel(arm)
    if command_dim:
        frame = np.random.default_rng(0).integers(256, size=(1, *size, 3), dtype=np.uint8)
        with model.own.trying("rollout(frame, commands)"):
            model.rollout(frame, np.zeros((1, frames, command_dim)), 0)
