"""`worldloom.Planner`: planning in a user's own Gymnasium loop, with models from anywhere."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from worldloom.data.store.controls import Controls, action_in
from worldloom.data.store.episodes import require_frames
from worldloom.encoders.base import SavedEncoder
from worldloom.pipeline.arms import overlaid
from worldloom.pipeline.arrays import as_array
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import read_yaml, validate
from worldloom.pipeline.plugins import shape_of
from worldloom.pipeline.presets import DEFAULTS, FOLDER
from worldloom.planning.config import RELEASE_PLANNER, PlannerConfig
from worldloom.planning.controller import Controller, Dynamics, keeps_embedding
from worldloom.planning.costs import OwnCost
from worldloom.planning.solvers import Solver
from worldloom.predictors.actions import ActionModel
from worldloom.training.layers import Normaliser


class OwnDynamics:
    """It is called on slots, proprioception and actions in their own units."""

    widest = 128  # a guess, which only sets how many plans it gets at once

    def __init__(self, model: Callable, history: int, frameskip: int, controls: Controls) -> None:
        self.model = model
        self.config = SimpleNamespace(
            history=history, frameskip=frameskip, controls=controls, encoder_id="", by_place=False
        )
        self.proprio_normaliser = Normaliser(controls.proprio_dim)
        if isinstance(model, nn.Module):
            self.proprio_normaliser.to(next(model.parameters(), torch.empty(0)).device)

    def __call__(self, slots: Tensor, proprio: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        found = self.model(slots, proprio, actions)
        wanted = slots[:, -1:].shape, proprio[:, -1:].shape
        if not isinstance(found, tuple | list) or tuple(map(np.shape, found)) != wanted:
            given = ", ".join(map(shape_of, found if isinstance(found, tuple | list) else [found]))
            raise WorldloomError(
                f"the predictor gives {given}, and not the next slots {tuple(wanted[0])} and "
                f"proprioception {tuple(wanted[1])}"
            )
        return found[0], found[1]


def perception_of(encoder: Any) -> Callable[[np.ndarray], Tensor]:
    """From videos (B, T, H, W, 3) to their slots, by an object's `encode`."""

    def perceive(videos: np.ndarray) -> Tensor:
        slots = torch.stack([torch.as_tensor(encoder.encode(video)) for video in videos])
        if slots.ndim != 4 or slots.shape[1] != videos.shape[1]:
            raise WorldloomError(f"the encoder gives {shape_of(slots[0])}, and not (T, N, D)")
        return slots

    return perceive


def _finite(values: ArrayLike, count: int, what: str) -> np.ndarray:
    found = as_array(np.nan if values is None else values, what).astype(float)
    if found.shape != (count,) or not np.isfinite(found).all():
        raise WorldloomError(f"{what} must be {count} finite value(s), not {values!r}")
    return found


def _dynamics(
    predictor: Any, space: Any, history: int | None, frameskip: int | None, proprio_dim: int,
    limit: float | None,
) -> Dynamics:  # fmt: skip
    if isinstance(predictor, ActionModel):
        own = predictor.config.controls
        given = own if space is None else Controls.of(space, proprio_dim)
        if (given.action_dim, given.discrete) != (own.action_dim, own.discrete):
            kind = "choices" if own.discrete else "values in a box"
            raise WorldloomError(
                f"action_space is {space}, but this predictor's actions are {own.action_dim} {kind}"
            )
        return predictor
    if space is None or not history or not frameskip:
        raise WorldloomError(
            "for a predictor that the plan recipe did not train, Planner needs action_space, "
            "history and frameskip"
        )
    return OwnDynamics(predictor, history, frameskip, Controls.of(space, proprio_dim, limit or 1))


def _defaults(predictor: Any, has_goal_proprio: bool) -> dict[str, Any]:
    """The authors' planner for their network as they train it, or the default `plan.planner`."""
    if not keeps_embedding(predictor) or predictor.config.single_frame_share:
        return read_yaml(FOLDER / f"{DEFAULTS}.yaml")["plan"]["planner"]
    return RELEASE_PLANNER if has_goal_proprio else RELEASE_PLANNER | {"proprio_weight": 0}


class Planner:
    """Steers an environment to a goal image. `options` override keys of `plan.planner`."""

    def __init__(
        self,
        predictor: Any,
        encoder: Any,
        goal: np.ndarray,
        *,
        goal_position: ArrayLike | None = None,
        goal_proprio: ArrayLike | None = None,
        seed: int = 0,
        solver: Solver | str | None = None,
        cost: OwnCost | None = None,
        action_space: Any = None,
        history: int | None = None,
        frameskip: int | None = None,
        proprio_dim: int = 1,
        **options: Any,
    ) -> None:
        if not callable(predictor) or not hasattr(encoder, "encode"):
            raise WorldloomError("Planner needs a predictor and then an encoder")
        self._space = action_space
        defaults = _defaults(predictor, goal_position is not None or goal_proprio is not None)
        options |= {"solver": solver} if isinstance(solver, str) else {}
        config = validate(PlannerConfig, overlaid(defaults, options), "plan.planner")
        model = _dynamics(
            predictor, action_space, history, frameskip, proprio_dim, config.cem.limit
        )
        self._controls: Controls = model.config.controls
        if goal_position is not None:
            goal_proprio = [*_finite(goal_position, 2, "goal_position"), 0, 0]
        if config.proprio_weight and goal_proprio is None:
            raise WorldloomError(
                "with a proprio_weight, Planner needs goal_position or goal_proprio"
            )
        width = self._controls.proprio_dim
        aim = _finite(
            np.zeros(width) if goal_proprio is None else goal_proprio, width, "goal_proprio"
        )
        require_frames(goals := np.array(as_array(goal, "goal"))[None])
        self._shape = goals.shape[1:]
        ours = isinstance(encoder, SavedEncoder)
        # Only two of our own models can say whether they belong together.
        checked = ours and isinstance(predictor, ActionModel)
        self._controller = Controller(
            model,
            encoder.encode_together if ours else perception_of(encoder),
            encoder.fingerprint() if checked else model.config.encoder_id,
            config,
            goals,
            aim[None],
            seed,
            bool(getattr(encoder, "framewise", False)),
            ours and encoder.starts_from_slots,
            ours and encoder.keeps_order,
        )
        self._controller.own_cost = cost
        if solver and not isinstance(solver, str):
            self._controller.solver = solver
        self._pending: list[np.ndarray] = []

    def _proprio(self, position: Any, velocity: Any, proprio: Any) -> np.ndarray:
        width = self._controls.proprio_dim
        if self._controls.arena and proprio is None:
            return np.r_[_finite(position, 2, "the position"), _finite(velocity, 2, "the velocity")]
        if position is not None or velocity is not None:
            raise WorldloomError("this planner takes proprio, and no position or velocity")
        return _finite([0] if proprio is None else proprio, width, "proprio")

    def act(
        self,
        frame: np.ndarray,
        position: ArrayLike | None = None,
        velocity: ArrayLike | None = None,
        *,
        proprio: ArrayLike | None = None,
    ) -> Any:
        """The next action for `env.step`, given the frame (H, W, 3) and any proprioception."""
        require_frames(frames := np.array(as_array(frame, "frame"))[None])
        if frames.shape[1:] != self._shape:
            raise WorldloomError(f"the frame is {np.shape(frame)}, and the goal {self._shape}")
        sensed = self._proprio(position, velocity, proprio)
        if not self._pending:
            self._pending = list(self._controller.next_block(frames, sensed[None])[0])
        action = self._pending.pop(0)
        if arena := self._controls.arena:
            return np.clip(sensed[:2] + action, 0, arena).astype(np.float32)
        if self._space is not None:
            return action_in(self._space, action)
        return self._controls.action(action)
