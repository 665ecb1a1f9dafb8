"""Receding-horizon control towards goal observations, in many episodes at once."""

import time
from collections.abc import Callable, Iterator
from itertools import starmap
from typing import Any, Protocol

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from worldloom.data.store.controls import Controls
from worldloom.pipeline.errors import WorldloomError
from worldloom.planning.config import NO_ACTION_SCALE, PlannerConfig
from worldloom.planning.costs import OwnCost, goal_errors, matched_to
from worldloom.planning.solvers import Cem, LeastSquares, Mppi, Objective, Solver
from worldloom.training.kernels import keep_freed_memory
from worldloom.training.layers import Normaliser

# Observations (episodes, T, ...) to slots (episodes, T, N, D) that keep their order through T.
Perceive = Callable[..., np.ndarray | Tensor]
# In the widest layer of one call of the predictor, so that it stays in the cache.
CPU_VALUES = 1 << 22
GPU_FACTOR = 128  # a GPU takes this many times as much, which is 1 GB
# CUDA's attention kernels launch a block for each sequence and head, along axes of this length.
MAX_ATTENTIONS = 65_535
USUAL_HEADS = 16  # a guess, for a user's predictor


class Dynamics(Protocol):
    """Its `config` has `history`, `frameskip`, `controls`, `encoder_id` and `by_place`.

    It may also have what ActionModel has: `short_histories` and `action_normaliser`. With
    `keeps_embedding`, it has ActionCjepa's `embedding_of`, `proprio_of` and `forward_embedded`.
    """

    config: Any
    proprio_normaliser: Normaliser

    @property
    def widest(self) -> int:
        """The values that a token takes in its widest layer."""

    def __call__(self, slots: Tensor, proprio: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """The next slots (B, 1, N, D) and proprioception (B, 1, P), from a history."""


def plans_at_once(predictor: Dynamics, slots: Tensor) -> int:
    """How many plans one call of the predictor gets, for histories of slots (..., T, N, D)."""
    frames, count = slots.shape[-3:-1]
    at_once = max(1, CPU_VALUES // (frames * count * predictor.widest))
    if slots.is_cpu:
        return at_once
    layers = getattr(predictor.config, "transformer", None)
    # A user's may also attend within each frame, or along each slot, as a sequence of its own.
    attentions = layers.heads if layers else USUAL_HEADS * max(frames, count)
    return max(1, min(at_once * GPU_FACTOR, MAX_ATTENTIONS // attentions))


def keeps_embedding(predictor: Any) -> bool:
    return getattr(predictor, "keeps_embedding", False)


def imagine(
    predictor: Any, slots: Tensor, proprio: Tensor, actions: Tensor, match: bool = False
) -> tuple[Tensor, Tensor]:
    """The slots and proprioception that follow a history, under its action blocks and more.

    Proprioception comes and goes as its embedding, if the predictor keeps that.
    """
    advance = predictor.forward_embedded if keeps_embedding(predictor) else predictor
    given = slots.shape[1]
    for stop in range(given, actions.shape[1] + 1):
        seen = slice(max(0, stop - predictor.config.history), stop)
        new, felt = advance(slots[:, seen], proprio[:, seen], actions[:, seen])
        slots = torch.cat([slots, matched_to(new, slots[:, -1:]) if match else new], 1)
        proprio = torch.cat([proprio, felt], 1)
    return slots[:, given:], proprio[:, given:]


class RecedingHorizon:
    """Call `next_block` at every `frameskip`-th step, and take the actions that it returns."""

    def __init__(
        self,
        config: PlannerConfig,
        controls: Controls,
        history: int,
        frameskip: int,
        episodes: int,
        device: torch.device,
        seed: int,
    ) -> None:
        self.config = config
        self.steps = frameskip
        self.device = device
        self.controls = controls
        self.solver: Solver = (
            Mppi(config.cem, config.mppi)
            if config.solver == "mppi"
            else Cem(config.cem, config.solver == "gauss_newton")
        )
        width = controls.action_dim
        self.generator = torch.Generator().manual_seed(seed)
        self.plan = torch.zeros(
            episodes, 0, 1 if config.hold_actions else frameskip, width, device=device
        )
        self.taken = torch.zeros(episodes, history - 1, width * frameskip, device=device)
        self.blocks_done, self.seconds = 0, 0.0
        self.costs: list[np.ndarray] = []  # that each plan expected
        self.seen: list[tuple[np.ndarray, np.ndarray]] = []
        self.pads = True  # a short history
        self.scale = Normaliser(width).to(device)  # of a `standardised` plan's actions

    def objective(self) -> Objective:
        """The cost of plans that start from what was `seen` last."""
        raise NotImplementedError

    def _tensor(self, values: np.ndarray | Tensor) -> Tensor:
        return torch.as_tensor(values).to(self.device, torch.float32)

    def _blocks(self, plans: Tensor) -> Tensor:
        """Plans' numbers as action blocks. The largest picks a discrete action."""
        if self.config.standardised:
            plans = self.scale.restore(plans)
        if self.controls.discrete:
            plans = F.one_hot(plans.argmax(-1), plans.shape[-1]).to(plans)
        elif not self.controls.arena:
            low, high = plans.new_tensor(self.controls.span.tolist())
            if self.config.standardised:
                plans = plans.clamp(low, high)
            else:
                assert self.config.cem.limit
                plans = low.lerp(high, ((plans / self.config.cem.limit + 1) / 2).clamp(0, 1))
            plans = plans.round() if self.controls.whole else plans
        return plans.expand(*plans.shape[:-2], self.steps, -1).flatten(-2)

    def _observed(self, observations: np.ndarray) -> Any:
        return observations

    def _replan(self) -> None:
        left = self.plan.shape[1]
        horizon = left if self.config.shrink_horizon and left else self.config.horizon
        start = F.pad(self.plan, (0, 0, 0, 0, 0, horizon - left))
        self.plan, costs = self.solver.solve(self.objective(), start, self.generator)
        self.costs.append(costs.cpu().numpy())

    def observe(self, observations: np.ndarray, proprio: np.ndarray) -> None:
        history = self.taken.shape[1] + 1
        now = self._observed(observations), proprio
        if self.config.observed == "current":
            self.seen, self.taken = [], torch.zeros_like(self.taken)
        self.seen = [*self.seen, now][-history:] if self.seen or not self.pads else [now] * history

    @torch.inference_mode()
    def next_block(self, observations: np.ndarray, proprio: np.ndarray) -> np.ndarray:
        """Actions (episodes, frameskip, A), for observations and proprioception (episodes, P)."""
        began = time.perf_counter()
        self.observe(observations, proprio)
        if self.blocks_done % self.config.execute == 0 or not self.plan.shape[1]:
            self._replan()
        self.seconds += time.perf_counter() - began
        block = self._blocks(self.plan[:, :1])
        self.plan = self.plan[:, 1:]
        self.taken = torch.cat([self.taken, block], 1)[:, 1:]
        self.blocks_done = self.blocks_done + 1
        return block.view(len(block), self.steps, -1).cpu().numpy()


class Controller(RecedingHorizon):
    """Plans with a learned model.

    With a `framewise` encoder, each observation is encoded once. Any other reads the history and
    the goal as one video for each plan, which is what keeps its slots in one order. Or, with
    `goal_from_current` and an encoder that `starts_from_slots`, it is given those as `start`.
    """

    def __init__(
        self, predictor: Dynamics, perceive: Perceive, encoder_id: str, config: PlannerConfig,
        goals: np.ndarray, goal_proprio: np.ndarray, seed: int, framewise: bool = False,
        starts_from_slots: bool = False, keeps_order: bool = False,
    ) -> None:  # fmt: skip
        shape, device = predictor.config, predictor.proprio_normaliser.std.device
        if encoder_id != shape.encoder_id:
            raise WorldloomError("this predictor was trained on the slots of another encoder")
        if not getattr(shape, "has_statistics", True):
            raise WorldloomError(
                "this predictor has no statistics of its actions and proprioception, as its "
                "released file has none. Import it again with --data and the Push-T set that it "
                "learned from."
            )
        statistics = getattr(predictor, "action_normaliser", None)
        if config.standardised and (not statistics or getattr(shape, "egocentric", False)):
            raise WorldloomError(NO_ACTION_SCALE)
        super().__init__(
            config, shape.controls, shape.history, shape.frameskip, len(goals), device, seed
        )
        keep_freed_memory()
        self.predictor: Any = predictor
        self.perceive = perceive
        self.framewise = framewise
        # Matching makes the errors jump, which a Gauss-Newton step cannot follow.
        self.by_place = shape.by_place or (keeps_order and config.solver == "gauss_newton")
        self.starts_goal = config.goal_from_current and starts_from_slots
        self.pads = config.pad_history or not getattr(predictor, "short_histories", False)
        if statistics:  # of a whole block's columns
            self.scale.mean = statistics.mean.view(self.steps, -1).mean(0)
            self.scale.std = statistics.std.view(self.steps, -1).mean(0)
        self.own_cost: OwnCost | None = None
        self.goals = self._observed(goals)
        self.goal_proprio = self._tensor(goal_proprio)

    def _observed(self, observations: np.ndarray) -> np.ndarray:
        if not self.framewise:
            return observations
        return torch.as_tensor(self.perceive(observations[:, None]))[:, 0].float().cpu().numpy()

    def _felt(self, proprio: np.ndarray | Tensor) -> Tensor:
        """Proprioception as `imagine` takes it."""
        values = self._tensor(proprio)
        return self.predictor.embedding_of(values) if keeps_embedding(self.predictor) else values

    def _errors(self, slots: Tensor, proprio: Tensor, goals: Tensor, aims: Tensor) -> Tensor:
        predictor = self.predictor
        if steered := getattr(predictor.config, "steered_slots", None):
            slots = slots[:, :, steered]
            goals = goals[:, steered]
        std = 1.0 if keeps_embedding(predictor) else predictor.proprio_normaliser.std
        missed = (proprio[:, -1] - aims) / std
        return goal_errors(slots, goals, missed, self.config, self.by_place)

    def perceived(self) -> Tensor:
        """The slots (episodes, T + 1, N, D) of what was `seen`, and then of the goals."""
        seen, goals = np.stack([frame for frame, _ in self.seen], 1), self.goals[:, None]
        if self.starts_goal:
            slots = self._tensor(self.perceive(seen))
            return torch.cat([slots, self._tensor(self.perceive(goals, start=slots[:, -1]))], 1)
        video = np.concatenate([seen, goals], 1)
        return self._tensor(video if self.framewise else self.perceive(video))

    def objective(self) -> Objective:
        slots, aims = self.perceived(), self._felt(self.goal_proprio)
        felt = self._felt(np.stack([proprio for _, proprio in self.seen], 1))
        history = self.predictor.config.history
        start = slots[:, :-1], felt, self.taken[:, history - len(self.seen) :]
        match = self.config.match_slots and not self.by_place
        size = plans_at_once(self.predictor, slots[:, -1:].expand(-1, history + 1, -1, -1))

        def futures(plans: Tensor, active: Tensor) -> Iterator[tuple[Tensor, ...]]:
            """Some plans at a time: their slots and proprioception, and their goals'."""
            blocks = self._blocks(plans).flatten(0, 1)
            episodes = active.repeat_interleave(plans.shape[1])
            for own, planned in zip(episodes.split(size), blocks.split(size), strict=True):
                past, proprio, taken = (part[own] for part in start)
                actions = torch.cat([taken, planned], 1)
                imagined = imagine(self.predictor, past, proprio, actions, match)
                yield *imagined, slots[own, -1], aims[own]

        def own_costs(plans: Tensor, active: Tensor) -> Tensor:
            assert self.own_cost
            values = self.predictor.proprio_of if keeps_embedding(self.predictor) else torch.clone
            costs = [
                self.own_cost(imagined, values(proprio), goals)
                for imagined, proprio, goals, _ in futures(plans, active)
            ]
            return torch.cat(costs).view(plans.shape[:2])

        if self.own_cost:
            return own_costs
        return LeastSquares(lambda plans, active: starmap(self._errors, futures(plans, active)))
