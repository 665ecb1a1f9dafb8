"""SAM 2's work on a frame."""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch import nn

from worldloom.evaluation.fdce.sam2 import Sam2
from worldloom.evaluation.fdce.sam2_config import Prompt, Sam2Config
from worldloom.training.hardware import Hardware
from worldloom.training.workload import made_up_frames

PROMPTS = 5


def sam_pass(
    config: Sam2Config, size: tuple[int, int], hardware: Hardware
) -> tuple[nn.Module, Callable[[], Any], int]:
    sam = Sam2(config, hardware)
    frame = made_up_frames(*size).rows(1)[0].numpy()
    prompts = [Prompt(points=((size[1] / 2, size[0] / 2),))] * PROMPTS
    return sam.model, partial(sam.propose, frame, prompts, size), 1
