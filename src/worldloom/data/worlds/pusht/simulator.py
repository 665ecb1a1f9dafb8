"""gym-pusht with exact states and relative actions, and many plans run from one state."""

import os
from functools import cache

import cv2
import numpy as np
from gym_pusht.envs import PushTEnv

from worldloom.data.store.controls import (
    ANGLE,
    ARENA,
    BLOCK,
    CENTRE_OF_GRAVITY,
    GAINS,
    PUSHER,
    SUBSTEP_SECONDS,
    SUBSTEPS,
    VELOCITY,
    on_block,
)

# From the block's centre of gravity to its furthest corner, plus the pusher's radius and a margin.
REACH = 77 + 15 + 2


os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")


class Simulator(PushTEnv):
    def __init__(self, size: tuple[int, int] = (96, 96)) -> None:
        super().__init__(observation_height=size[0], observation_width=size[1])
        self._setup()

    def _get_coverage(self) -> float:
        """The environment's own task is not ours, and scoring it takes most of a step."""
        return 0.0

    def state(self) -> np.ndarray:
        return np.array([*self.get_obs(), *self.agent.velocity])

    def place(self, state: np.ndarray) -> None:
        # The angle first: setting it turns the block about its centre of gravity, not its origin.
        self.block.angle = float(state[ANGLE])
        self.block.position = state[BLOCK].tolist()
        self.agent.position = state[PUSHER].tolist()
        self.agent.velocity = state[VELOCITY].tolist()
        for body in (self.block, self.agent):
            self.space.reindex_shapes_for_body(body)

    def restore(self, state: np.ndarray) -> None:
        """Start afresh from exactly this state."""
        self._setup()
        self.place(state)

    def push(self, action: np.ndarray) -> bool:
        """Step, and say whether they touch. The target may be outside the arena, as recorded ones
        can be: kept inside, it would never bring the pusher to their goals."""
        self.step(np.array(self.agent.position) + action)
        gap = min(shape.point_query(self.agent.position).distance for shape in self.block.shapes)
        return bool(gap < next(iter(self.agent.shapes)).radius + 1)

    def frame(self) -> np.ndarray:
        """The environment's pixel observation, without the copies that make its own way slow."""
        screen = self._draw()
        pixels = np.frombuffer(screen.get_buffer(), np.uint8).reshape(ARENA, ARENA, 4)
        small = cv2.resize(pixels, (self.observation_width, self.observation_height))
        return small[..., [shift // 8 for shift in screen.get_shifts()[:3]]]

    def render(self, states: np.ndarray) -> np.ndarray:
        """Frames (T, H, W, 3) of states (T, 7)."""
        frames = []
        for state in states:
            self.place(state)
            frames.append(self.frame())
        return np.stack(frames)


@cache
def _simulator() -> Simulator:
    simulator = Simulator()
    for shape in simulator.space.shapes:
        shape.collision_type = 1  # the environment counts contacts of type 0, slowly, in Python
    return simulator


def _pusher_paths(state: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """Each substep's first position and velocity (n, steps, SUBSTEPS, 4), under (n, steps, 2).

    Nothing resists the pusher, so its path is known without the block.
    """
    position = np.tile(state[:2], (len(actions), 1))
    velocity = np.tile(state[5:], (len(actions), 1))
    paths = np.empty((*actions.shape[:2], SUBSTEPS, 4))
    for step in range(actions.shape[1]):
        target = position + actions[:, step]
        for substep in range(SUBSTEPS):
            velocity = (
                velocity + (GAINS[0] * (target - position) - GAINS[1] * velocity) * SUBSTEP_SECONDS
            )
            paths[:, step, substep] = np.concatenate([position, velocity], 1)
            position = position + velocity * SUBSTEP_SECONDS
    return paths


def futures(state: np.ndarray, plans: np.ndarray) -> np.ndarray:
    """The states (n, blocks, 7) after each block of plans (n, blocks, steps, 2) from a state."""
    simulator = _simulator()
    state = state.astype(float)
    agent = simulator.agent
    block = simulator.block
    advance = simulator.space.step
    paths = _pusher_paths(state, plans.reshape(len(plans), -1, 2)).reshape(*plans.shape[:2], -1, 4)
    states = np.tile(state, (*plans.shape[:2], 1))
    states[..., :2] = paths[:, :, -1, :2] + SUBSTEP_SECONDS * paths[:, :, -1, 2:]
    states[..., 5:] = paths[:, :, -1, 2:]
    for blocks, after in zip(paths, states, strict=True):
        simulator.place(state)
        block.velocity, block.angular_velocity = (0, 0), 0
        for number, path in enumerate(blocks):
            # The block has no momentum, so it stays put until the pusher comes within reach.
            centre = on_block(after[number], CENTRE_OF_GRAVITY)
            near = np.flatnonzero(np.hypot(*(path[:, :2] - centre).T) < REACH)
            if len(near):
                agent.position = path[near[0], :2].tolist()
                for velocity in path[near[0] :, 2:].tolist():
                    agent.velocity = velocity
                    advance(SUBSTEP_SECONDS)
                after[number:, 2:5] = *block.position, block.angle % (2 * np.pi)
    return states
