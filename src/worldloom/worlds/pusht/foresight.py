"""Running many plans from one state, in gym-pusht's own physics but without its overhead."""

from functools import cache

import numpy as np

from worldloom.store.pusht import (
    CENTRE_OF_GRAVITY,
    GAINS,
    SUBSTEP_SECONDS,
    SUBSTEPS,
    on_block,
)
from worldloom.worlds.pusht.simulator import Simulator

# From the block's centre of gravity to its furthest corner, plus the pusher's radius and a margin.
REACH = 77 + 15 + 2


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
