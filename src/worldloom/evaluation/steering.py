"""Using a model to decide: steering an Atari game's player to the place that a goal frame shows.

A model compares its predictions with the goal frame's latent. The console's memory only grades it.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from joblib import Parallel, delayed
from torch import Tensor

from worldloom.data.store.sequences import SequenceStore, write_sequences
from worldloom.data.worlds.atari_memory import PARTS, PLAYER
from worldloom.data.worlds.games import Game, PlayConfig, refusing
from worldloom.evaluation.game_state import LatentModel, Truth, WorldModel
from worldloom.pipeline.progress import progress
from worldloom.planning.solvers import Cem
from worldloom.prm.config import SteeringConfig

LEAST_MOVE = 8  # pixels, from a start to its goal
LEAST_LEAD_IN = 16  # steps, which give a model its context
STARTS = 20  # that are tried for one goal
RANDOM_PLANS = 8  # from a start: for its goal, and as many again for the control

Cost = Callable[[Tensor], Tensor]  # (N,) for plans of choices (N, T)


class _Trial:
    """A game after its lead-in, with the `frames` so far and the actions `taken` between them."""

    def __init__(self, name: str, play: PlayConfig, seed: int, lead_in: np.ndarray) -> None:
        self.game = Game(name, play, seed)
        self.choices = int(self.game.space.n)
        self.frames, self.taken = [self.game.frame()], list[int]()
        self.play(lead_in)

    def play(self, choices: Any) -> None:
        for choice in choices:
            self.taken.append(self.game.step(int(choice)))
            self.frames.append(self.game.frame())

    def position(self) -> np.ndarray:
        return self.game.state()[PARTS[str(self.game.rom)][PLAYER].addresses].astype(float)

    @contextmanager
    def imagined(self, choices: Any) -> Iterator[None]:
        """The game as it is after these choices. Afterwards the emulator is put back."""
        console: Any = self.game.console
        before = console.cloneState(include_rng=True)
        for choice in choices:
            self.game.step(int(choice))
        yield
        console.restoreState(before)

    def end_of(self, choices: Any) -> np.ndarray:
        with self.imagined(choices):
            return self.position()


def _steer(trial: _Trial, cost: Cost, config: SteeringConfig, seed: int) -> None:
    """Plan, take one block, and plan the rest again. CEM searches a score for each choice."""

    def held(scores: Tensor) -> Tensor:
        return scores.argmax(-1).repeat_interleave(config.hold, -1)

    def objective(candidates: Tensor, _: Tensor) -> Tensor:
        return cost(held(candidates[0]))[None]

    generator = torch.Generator().manual_seed(seed)
    scores = torch.zeros(1, config.blocks, trial.choices)
    for _ in range(config.blocks):
        scores = Cem(config.cem).solve(objective, scores, generator)[0]
        trial.play(held(scores[0, :1]))
        scores = scores[:, 1:]


def _emulator_cost(trial: _Trial, goal: np.ndarray, reach: float) -> Cost:
    def cost(plans: Tensor) -> Tensor:
        costs = torch.full((len(plans),), 1e6)
        for number, plan in enumerate(plans):
            costs[number] = float(np.linalg.norm(trial.end_of(plan) - goal))
            if costs[number] <= reach:  # it cannot be wrong, so it need not look further
                break
        return costs

    return cost


def _goal(
    name: str, play: PlayConfig, config: SteeringConfig, seed: list[int]
) -> tuple[dict[str, Any], dict[str, np.ndarray]] | None:
    """A start, the farthest place that a few random plans reach, and the controls' success."""
    rng = np.random.default_rng(seed)
    with refusing(name):
        for _ in range(STARTS):
            trial = _Trial(name, play, reset := int(rng.integers(2**31)), np.empty(0))
            steps = LEAST_LEAD_IN + rng.integers(play.max_lead_in + 1)
            trial.play(lead_in := rng.integers(trial.choices, size=steps))
            plans = rng.integers(trial.choices, size=(2, RANDOM_PLANS, config.blocks))
            tried, controls = plans.repeat(config.hold, 2)
            start = trial.position()
            farthest = max(tried, key=lambda plan: np.linalg.norm(trial.end_of(plan) - start))
            with trial.imagined(farthest):
                goal, frame, ended = trial.position(), trial.game.frame(), trial.game.ended
            if (distance := float(np.linalg.norm(goal - start))) >= LEAST_MOVE and not ended:
                break
        else:
            return None
        reach = config.tolerance * distance
        by_chance = np.mean([np.linalg.norm(trial.end_of(p) - goal) <= reach for p in controls])
        _steer(trial, _emulator_cost(trial, goal, reach), config, reset)
    record = {"reset": reset, "goal": goal.tolist(), "reach": reach, "random": float(by_chance)}
    record["emulator"] = float(np.linalg.norm(trial.position() - goal) <= reach)
    return record, {"lead_in": lead_in, "frame": frame[None]}


def write_goals(
    out: Path, episodes: SequenceStore, truth: Truth, play: PlayConfig,
    config: SteeringConfig | None, seed: int,
) -> None:  # fmt: skip
    """One for each test episode of a known game whose player's addresses are known."""
    records = [
        {key: record[key] for key in ("name", "game")}
        for record in episodes.records
        if config and (record["split"], record["group"]) == ("test", "known")
        if truth.roms.get(record["name"]) in PARTS
    ]
    goals = Parallel(n_jobs=-1, return_as="generator")(
        delayed(_goal)(record["game"], play, config, [seed, 1, *record["name"].encode()])
        for record in records
    )
    with write_sequences(out, "goals") as writer:
        for goal, record in zip(
            progress(goals, "goals", "goal", len(records)), records, strict=True
        ):
            if goal:
                writer.add(record | goal[0], **goal[1])


def _model_cost(
    model: LatentModel, trial: _Trial, frame: np.ndarray, context: int, device: torch.device
) -> Cost:
    """The distance of the last predicted latent from that of the goal `frame` (1, H, W, 3)."""
    # A recurrent model's state needs a past, so it is shown the goal standing still.
    shown = torch.from_numpy(frame).to(device).expand(1, context, -1, -1, -1)
    goal = model.observe(shown, torch.zeros(1, context, dtype=torch.long, device=device))[0, -1]
    numbers = []
    for choice in range(trial.choices):
        with trial.imagined([]):
            numbers.append(trial.game.step(choice))

    def cost(plans: Tensor) -> Tensor:
        frames = torch.from_numpy(np.stack(trial.frames[-context:]))
        taken = torch.tensor(trial.taken[len(trial.taken) + 1 - len(frames) :], dtype=torch.long)
        given = (rows[None].to(device) for rows in (frames, taken, torch.tensor(numbers)[plans]))
        ends = model.foresee(*given)[0, :, -1]
        return (model.comparable(ends.float()) - model.comparable(goal.float())).norm(dim=1).cpu()

    return cost


@torch.no_grad()
def steering_trials(
    model: WorldModel, goals: SequenceStore, play: PlayConfig, config: SteeringConfig | None,
    context: int, device: torch.device,
) -> pd.DataFrame:  # fmt: skip
    """By episode, whether the player ends within reach of the goal, beside the two controls."""
    rows = []
    for record in progress(goals.records, "steering", "goal"):
        if config and (own := model.for_game(record["game"])):
            lead_in, frame = (goals.sequence(record["name"], k)[:] for k in ("lead_in", "frame"))
            trial = _Trial(record["game"], play, record["reset"], lead_in)
            _steer(trial, _model_cost(own, trial, frame, context, device), config, record["reset"])
            reached = np.linalg.norm(trial.position() - record["goal"]) <= record["reach"]
            rows.append(
                [record["name"], record["game"], reached, record["random"], record["emulator"]]
            )
    scores = ["steering_success", "random_success", "emulator_success"]
    table = pd.DataFrame(rows, columns=["episode", "game", *scores])
    return table.astype(dict.fromkeys(scores, float) | {"episode": str, "game": str})
