"""A user's world model of games, behind the interface of the built-in ones."""

import inspect
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from worldloom.data.store.checkpoints import SavedModel
from worldloom.pipeline.params import Section
from worldloom.pipeline.plugins import OwnClass, shape_of
from worldloom.prm.config import OwnArm
from worldloom.recipes.own_predictors import TRIAL_BATCH, own_loss, try_loss

PROTOCOL = (
    "A game model is made as Name(**options), and also gets `size` and `actions` if it names them. "
    "Its encode(frames) takes (B, H, W, 3) uint8 to latents (B, D). Its rollout(frames, actions) "
    "takes those frames and actions (B, T) to latents (B, T, D). A torch module with "
    "loss(frames, actions) is trained."
)


class OwnGameConfig(Section):
    system: str
    options: dict[str, Any]
    size: tuple[PositiveInt, PositiveInt]
    actions: PositiveInt


class OwnGameModel(SavedModel):
    """The user's `module` gets tensors if it is a torch module, and else NumPy's arrays."""

    model_name = "own_game_model"
    config_type = OwnGameConfig

    def __init__(self, config: OwnGameConfig, own: OwnClass) -> None:
        super().__init__()
        self.config, self.own = config, own
        own.require_method("encode", "frames")
        own.require_method("rollout", "frames", "actions")
        own.require_method("loss", "frames", "actions", optional=True)
        named = inspect.signature(own.cls).parameters.keys() - config.options.keys()
        self.module = own.make(
            {}, config.model_dump(include=named & {"size", "actions"}) | config.options
        )
        self.takes_context = "context" in inspect.signature(self.module.rollout).parameters
        # These calls also give lazy layers their weights.
        frames, actions = self.trial_batch(2)
        with torch.no_grad():
            self.width: int | None = None
            self.width = self.eval().observe(frames, actions).shape[2]
            self.foresee(frames, actions[:, :1], actions[:, None])

    @classmethod
    def build(cls, config: OwnGameConfig, system: type | None) -> Self:
        return cls(config, OwnClass.given(system, config.system, PROTOCOL))

    @property
    def learns(self) -> bool:
        return isinstance(self.module, nn.Module) and hasattr(self.module, "loss")

    def trial_batch(self, steps: int) -> tuple[Tensor, Tensor]:
        frames = torch.randint(256, (TRIAL_BATCH, steps, *self.config.size, 3), dtype=torch.uint8)
        return frames, torch.randint(self.config.actions, (TRIAL_BATCH, steps))

    def _latents(
        self, method: str, leading: tuple[int, ...], *given: Tensor, **more: int
    ) -> Tensor:
        """What the user's method gives, which must be (*leading, D) and finite."""
        inputs = given if isinstance(self.module, nn.Module) else [x.cpu().numpy() for x in given]
        with self.own.trying(f"{method} on {' and '.join(str(tuple(x.shape)) for x in given)}"):
            found = getattr(self.module, method)(*inputs, **more)
        is_array = isinstance(found, Tensor | np.ndarray) and tuple(found.shape[:-1]) == leading
        if not is_array or self.width not in (None, found.shape[-1]):
            wanted = ", ".join(map(str, (*leading, self.width or "D")))
            raise self.own.refusal(f"gives {shape_of(found)} from {method}, and not ({wanted})")
        latents = found if isinstance(found, Tensor) else torch.from_numpy(found.astype(np.float32))
        if not latents.isfinite().all():
            raise self.own.refusal(f"gives NaN or infinity from {method}")
        return latents.to(given[0].device, torch.float32)

    def for_game(self, game: str) -> Self:
        return self

    def comparable(self, states: Tensor) -> Tensor:
        return states

    def observe(self, frames: Tensor, actions: Tensor) -> Tensor:
        rows = frames.flatten(0, 1).contiguous()
        return self._latents("encode", (len(rows),), rows).unflatten(0, frames.shape[:2])

    def next_states(self, frames: Tensor, actions: Tensor) -> Tensor:
        steps = actions.reshape(-1, 1, 1)
        found = self.foresee(frames.flatten(0, 1)[:, None], steps[:, 0, :0], steps)
        return found.reshape(*actions.shape, -1)

    def foresee(self, frames: Tensor, taken: Tensor, plans: Tensor) -> Tensor:
        """A class whose `rollout` has no `context` is given the last frame alone."""
        frames, taken = (rows.repeat_interleave(plans.shape[1], 0) for rows in (frames, taken))
        steps = plans.flatten(0, 1)
        if self.takes_context and taken.shape[1]:
            given, more = (frames, torch.cat([taken, steps], 1)), {"context": frames.shape[1]}
        else:
            given, more = (frames[:, -1].contiguous(), steps), {}
        found = self._latents("rollout", tuple(steps.shape), *given, **more)
        return found.unflatten(0, plans.shape[:2])

    def loss(
        self, frames: Tensor, actions: Tensor, games: Tensor | None = None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        return own_loss(self.own, self.module.loss(frames, actions))


def new_model(arm: OwnArm, shape: Mapping[str, Any]) -> OwnGameModel:
    config = OwnGameConfig(system=arm.system, options=arm.options, **shape)
    return OwnGameModel(config, OwnClass.named(arm.system, PROTOCOL))


def check_own(arm: OwnArm, shape: Mapping[str, Any]) -> None:
    if (model := new_model(arm, shape)).learns:
        try_loss(model.own, model, *model.trial_batch(arm.model.window))
