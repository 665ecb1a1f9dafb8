"""Activation checkpointing and compilation, put on a model's blocks from outside it."""

from functools import partial

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from worldloom.training.config import TrainConfig


def _blocks(module: nn.Module) -> list[nn.Module]:
    """The members of its outermost `ModuleList`s, and the modules that call themselves blocks."""
    if isinstance(module, nn.ModuleList):
        return list(module)
    if getattr(module, "is_block", False):
        return [module]
    return [block for child in module.children() for block in _blocks(child)]


def wrap_blocks(model: nn.Module, config: TrainConfig) -> list[nn.Module]:
    """Returns those that it changed. Their weights keep their names."""
    if not (config.checkpointing or config.compile):
        return []
    blocks = list(dict.fromkeys(_blocks(model) or model.children()))
    for block in blocks:
        forward = torch.compile(block.forward) if config.compile else block.forward
        recomputed = partial(checkpoint, forward, use_reentrant=False)
        vars(block)["forward"] = recomputed if config.checkpointing else forward
    return blocks


def unwrap(blocks: list[nn.Module]) -> None:
    for block in blocks:
        del vars(block)["forward"]
