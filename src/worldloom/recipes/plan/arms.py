"""An arm of `plan`: a model, and the planner that uses it."""

from worldloom.cjepa.arms import ActionArm
from worldloom.planning.config import PlannerConfig


class PlanningArm(ActionArm):
    planner: PlannerConfig
