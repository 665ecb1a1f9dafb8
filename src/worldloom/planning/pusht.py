"""Push-T as a task, with slots made of its state. With `cluttered`, it only looks different."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np

from worldloom.data.store.controls import (
    ANGLE,
    ARENA,
    BLOCK,
    CENTRE_OF_GRAVITY,
    MAX_DISTANCE,
    MAX_TURN,
    PROPRIO,
    PUSHER,
    Controls,
    on_block,
    reached,
    turn_between,
)
from worldloom.data.store.folders import read_json
from worldloom.data.worlds.play import PlayConfig
from worldloom.data.worlds.pusht.clutter import Clutter
from worldloom.data.worlds.pusht.dataset import write_pusht
from worldloom.data.worlds.pusht.simulator import Simulator, futures
from worldloom.pipeline.errors import WorldloomError
from worldloom.planning.task import Env, Moment, Probed, Task

STATE_SLOTS = 2
STATE_SLOT_DIM = 5

ON_THE_BLOCK = ((-40, 15), (0, 15), (40, 15), (0, 60), (0, 100))


def state_slots(states: np.ndarray) -> np.ndarray:
    """Geometric slots (..., 2, 5) for pusher and block: position, direction, and which it is.

    The direction's length makes the turn and the distance that success allows cost the same.
    """
    slots = np.zeros((*states.shape[:-1], STATE_SLOTS, STATE_SLOT_DIM), np.float32)
    slots[..., :2] = (
        np.stack([states[..., PUSHER], on_block(states, CENTRE_OF_GRAVITY)], -2) / ARENA - 0.5
    )
    direction = np.stack([-np.sin(states[..., ANGLE]), np.cos(states[..., ANGLE])], -1)
    slots[..., 1, 2:4], slots[..., 1, 4] = MAX_DISTANCE / MAX_TURN / ARENA * direction, 1
    return slots


class PushTEpisode(Env):
    def __init__(self, size: tuple[int, int], cluttered: bool) -> None:
        self.size = size
        self.cluttered = cluttered
        self.simulator = Simulator(size)
        # One that has been stepped would also draw its contact points.
        self.renderer = Simulator(size)

    def restore(self, moment: Moment) -> None:
        self.simulator.restore(moment.state)
        self.clutter = Clutter(self.size, moment.seed) if self.cluttered else None
        self.steps = len(moment.actions)

    def step(self, action: np.ndarray) -> None:
        self.simulator.push(action)
        self.steps += 1

    def state(self) -> np.ndarray:
        return self.simulator.state()

    def render(self) -> np.ndarray:
        if self.clutter:
            return self.clutter.frame(self.state(), self.steps)
        return self.renderer.render(self.state()[None])[0]


def _distance(guesses: np.ndarray, positions: np.ndarray) -> float:
    return float(np.linalg.norm(guesses - positions, axis=1).mean())


def _block_errors(pose: np.ndarray, states: np.ndarray) -> dict[str, float]:
    turn = turn_between(np.arctan2(pose[..., 3], pose[..., 2]), states[:, ANGLE])
    return {
        "block_error": _distance(pose[..., :2], states[:, BLOCK]),
        "angle_error": float(np.degrees(turn).mean()),
    }


class PushT(Task):
    name = "Push-T"
    controls = Controls(action_dim=2, proprio_dim=len(PROPRIO), arena=ARENA)
    state_dim = 7
    success_rule = (
        "Strict success needs pusher and block together within 20 pixels, and the block within 20 "
        "degrees. Block success leaves the pusher out. The T drawn on the floor plays no part."
    )
    units = "the arena's 512 pixels, and degrees"

    def __init__(self, cluttered: bool = False) -> None:
        self.cluttered = cluttered

    def check(self, config: PlayConfig) -> None:
        if config.policy:
            raise WorldloomError("has a scripted collector, and takes no plan.world.policy")

    def env(self, size: tuple[int, int]) -> Env:
        return PushTEpisode(size, self.cluttered)

    def collect(self, folder: Path, config: PlayConfig, seed: int) -> None:
        write_pusht(folder, config, seed, self.cluttered)

    def successes(self, states: np.ndarray, goals: np.ndarray) -> dict[str, np.ndarray]:
        return {"strict": reached(states, goals), "block": reached(states, goals, False)}

    def proprio(self, states: np.ndarray) -> np.ndarray:
        return states[..., PROPRIO]

    def state_slots(self, states: np.ndarray) -> np.ndarray:
        return state_slots(states)

    def probed(self) -> list[Probed]:
        block = Probed(
            lambda s: np.c_[s[:, BLOCK], np.cos(s[:, ANGLE]), np.sin(s[:, ANGLE])],
            _block_errors,
            lambda s: np.stack([on_block(s, point) for point in ON_THE_BLOCK], 1) / ARENA,
        )
        pusher = Probed(
            lambda s: s[:, PUSHER],
            lambda guesses, s: {"pusher_error": _distance(guesses, s[:, PUSHER])},
            lambda s: s[:, None, PUSHER] / ARENA,
        )
        return [block, pusher]

    def is_blind(self, errors: Mapping[str, float]) -> bool:
        return errors["block_error"] > MAX_DISTANCE

    def futures(self) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        return futures

    def about_goal(self, start: np.ndarray, goal: np.ndarray) -> dict[str, bool]:
        return {"block_must_move": not reached(start, goal, with_pusher=False)}

    def episode_frames(
        self, size: tuple[int, int], seed: int, states: np.ndarray, actions: np.ndarray
    ) -> Iterator[np.ndarray]:
        """From the states, since a data set's actions do not replay exactly."""
        if not self.cluttered:
            return iter(Simulator(size).render(states))
        clutter = Clutter(size, seed)
        return (clutter.frame(state, row * actions.shape[1]) for row, state in enumerate(states))

    def notes(self, world: Path) -> list[str]:
        if not (world / "contact.json").is_file():
            return []
        rate = read_json(world / "contact.json")["contact_rate"]
        return [f"In the collected play, the pusher touches the block in {rate:.0%} of steps."]
