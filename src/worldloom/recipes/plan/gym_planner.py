"""`worldloom.Planner`: planning in a user's own Gymnasium loop."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from worldloom.cjepa.action_model import ActionModel
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import overlaid, read_yaml, validate
from worldloom.pipeline.presets import DEFAULTS, FOLDER
from worldloom.planning.config import PlannerConfig
from worldloom.planning.controller import Controller
from worldloom.slots.encoder import SavedEncoder
from worldloom.store.episodes import require_frames
from worldloom.store.pusht import ARENA


def _proprio(position: ArrayLike, velocity: ArrayLike) -> np.ndarray:
    if np.shape(position) != (2,) or np.shape(velocity) != (2,):
        raise WorldloomError("the pusher's position and velocity must each be x and y")
    return np.concatenate([position, velocity])[None]


class Planner:
    """Steers gym-pusht to a goal image. `options` override the default `plan.planner` block."""

    def __init__(
        self, predictor: ActionModel, encoder: SavedEncoder, goal: np.ndarray, *,
        goal_position: ArrayLike | None = None, seed: int = 0, **options: Any,
    ) -> None:  # fmt: skip
        if not (isinstance(predictor, ActionModel) and isinstance(encoder, SavedEncoder)):
            raise WorldloomError(
                "Planner needs a predictor and then an encoder, from the plan recipe"
            )
        defaults = read_yaml(FOLDER / f"{DEFAULTS}.yaml")["plan"]["planner"]
        config = validate(PlannerConfig, overlaid(defaults, options), "plan.planner")
        if config.proprio_weight and goal_position is None:
            raise WorldloomError("with a proprio_weight, Planner needs the pusher's goal_position")
        require_frames(goals := np.array(goal)[None])
        proprio = _proprio((0, 0) if goal_position is None else goal_position, (0, 0))
        self._controller = Controller(
            predictor, encoder.encode_together, encoder.fingerprint(), config, goals, proprio, seed
        )
        self._pending: list[np.ndarray] = []

    def act(self, frame: np.ndarray, position: ArrayLike, velocity: ArrayLike) -> np.ndarray:
        """The next target for `env.step`, given the frame (H, W, 3) and the pusher's own state."""
        if np.shape(frame) != self._controller.goals.shape[1:]:
            raise WorldloomError(
                f"the frame is {np.shape(frame)}, and the goal {self._controller.goals.shape[1:]}"
            )
        if not self._pending:
            self._pending = list(
                self._controller.next_block(np.array(frame)[None], _proprio(position, velocity))[0]
            )
        return np.clip(np.add(position, self._pending.pop(0)), 0, ARENA).astype(np.float32)
