"""A task's actions and proprioception, as they are stored and as models see them."""

from typing import Any

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import Section
from worldloom.store.sequences import SequenceStore

MAX_ACTION_DIM = 256


class Controls(Section):
    """A `discrete` action is one-hot. A box has `bounds`, lows and highs, if all are finite.

    With an `arena`, proprioception is a position and a velocity in a picture that many units wide,
    and an action is a target less that position.
    """

    action_dim: PositiveInt
    proprio_dim: PositiveInt
    discrete: bool = False
    bounds: tuple[list[float], list[float]] | None = None
    arena: PositiveFloat | None = None

    @classmethod
    def of(cls, space: Any, proprio_dim: int) -> "Controls":
        """For a Gymnasium action space."""
        from gymnasium.spaces import Box, Discrete, flatdim

        if not isinstance(space, Box | Discrete) or flatdim(space) > MAX_ACTION_DIM:
            raise WorldloomError(
                f"its actions are {space}, and the planner takes a Box or a Discrete space of up "
                f"to {MAX_ACTION_DIM} values"
            )
        bounds = None
        if isinstance(space, Box) and space.is_bounded():
            bounds = space.low.ravel().tolist(), space.high.ravel().tolist()
        discrete = isinstance(space, Discrete)
        return cls(
            action_dim=flatdim(space), proprio_dim=proprio_dim, discrete=discrete, bounds=bounds
        )


def action_in(space: Any, stored: np.ndarray) -> Any:
    """A stored action (A,), as an environment with this Box or Discrete space takes it."""
    if hasattr(space, "n"):
        return int(space.start + stored.argmax())
    return stored.reshape(space.shape).astype(space.dtype)


# Of a checkpoint or a store that names none.
UNSTATED = Controls(action_dim=2, proprio_dim=4, arena=512)


def controls_of(played: SequenceStore) -> Controls:
    return Controls(**played.details["controls"]) if "controls" in played.details else UNSTATED
