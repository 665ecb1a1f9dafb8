"""What the benchmarks of speed share: a timer, the project's planning goals, and their reports."""

import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

import worldloom
from worldloom.data.store.controls import PROPRIO
from worldloom.data.store.folders import read_json, write_json
from worldloom.data.worlds.pusht.simulator import Simulator
from worldloom.pipeline.params import PARAMS_FILE, read_yaml
from worldloom.planning.config import PlannerConfig
from worldloom.planning.controller import Controller
from worldloom.planning.goals import read_goals, run_trials, states_of
from worldloom.planning.pusht import PushT
from worldloom.recipes.plan import paths as plan
from worldloom.training.hardware import Hardware

PARAMS = read_yaml(PARAMS_FILE)
DEFAULT = Hardware(**PARAMS["hardware"] | {"device": "cpu"})
DETAILS = Path("reports/bench_details.json")
Figures = dict[str, Any]


def seconds(work: Callable[[], object], repeats: int = 2) -> float:
    """The quickest of some runs. The first also warms up."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


class PushTGoals:
    """The first of the project's goals, and its trained C-JEPA."""

    def __init__(self, count: int) -> None:
        self.predictor = worldloom.load_model(plan.PREDICTORS / "cjepa-0")
        self.encoder = worldloom.load_model(plan.ENCODERS / PARAMS["plan"]["encoder"])
        self.goals = read_goals(plan.GOALS)[0][:count]
        self.task, size = PushT(), PARAMS["plan"]["decode"]["size"]
        self.envs = [self.task.env(size) for _ in self.goals.index]
        self.render = Simulator(size).render

    def controller(
        self, kind: type[Controller] = Controller, solver: str | None = None, **cem: Any
    ) -> Any:
        """With the project's planner, but for these keys of its search."""
        planner, encoder = PARAMS["plan"]["planner"], self.encoder
        config = PlannerConfig(
            **planner | {"cem": planner["cem"] | cem, "solver": solver or planner["solver"]}
        )
        targets = np.stack(list(self.goals.goal))
        return kind(
            self.predictor, encoder.encode_together, encoder.fingerprint(), config,
            self.render(targets), targets[:, PROPRIO], 0, encoder.framewise,
            keeps_order=encoder.keeps_order,
        )  # fmt: skip

    def tried(self, controller: Controller) -> tuple[float, float]:
        """The share of goals that it reaches, and its seconds of encoding and planning."""

        def policy(envs: Any) -> np.ndarray:
            states = states_of(envs)
            return controller.next_block(self.render(states), states[:, PROPRIO])

        with DEFAULT.autocast():
            budget = PARAMS["plan"]["budget"]
            trials = run_trials(self.task, self.envs, policy, self.goals, budget, "planning")
        return float(trials.strict_any.mean()), controller.seconds


def run_benches(benches: Mapping[str, Callable[[], Figures]]) -> None:
    """Those that the command line names, or all. The reports keep the others' last figures."""
    if unknown := set(sys.argv[1:]) - set(benches):
        sys.exit(f"error: no benchmark named {unknown.pop()}. Choose from {', '.join(benches)}.")
    for name in sys.argv[1:] or benches:
        torch.manual_seed(0)
        figures = benches[name]()
        numbers = (f"{key} {value:.3g}" for key, value in figures.items() if key != "tries")
        print(f"{name}: {', '.join(numbers)}", flush=True)
        details = (read_json(DETAILS) if DETAILS.is_file() else {}) | {name: figures}
        write_json(DETAILS, details)
        write_json(DETAILS.with_stem("bench"), {key: own["ratio"] for key, own in details.items()})
