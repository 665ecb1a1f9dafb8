"""Each recipe's work, from the contents of params.yaml."""

from collections.abc import Callable, Mapping
from typing import Any

from worldloom.pipeline.params import validate
from worldloom.recipes.cdlam import workload as cdlam
from worldloom.recipes.cdlam.params import CdlamParams
from worldloom.recipes.plan import workload as plan
from worldloom.recipes.plan.params import PlanParams
from worldloom.recipes.prm import workload as prm
from worldloom.recipes.prm.params import PrmParams
from worldloom.recipes.reason import workload as reason
from worldloom.recipes.reason.params import ReasonParams
from worldloom.training.workload import Workload

RECIPES: dict[str, tuple[type, Callable[[Any], Workload]]] = {
    "reason": (ReasonParams, reason.workload),
    "plan": (PlanParams, plan.workload),
    "cdlam": (CdlamParams, cdlam.workload),
    "prm": (PrmParams, prm.workload),
}


def workload_of(recipe: str, params: Mapping[str, Any]) -> Workload:
    kind, workload = RECIPES[recipe]
    return workload(validate(kind, params))
