"""Push-T's states, in the pixels of its 512-pixel arena, with y down.

A state (7,) is the pusher's x and y, the block's x, y and angle, then the pusher's velocity.
An action is the pusher's target less its position.
"""

import numpy as np

ARENA = 512
PUSHER = slice(0, 2)
BLOCK = slice(2, 4)
ANGLE = 4
VELOCITY = slice(5, 7)
PROPRIO = [0, 1, 5, 6]
# In the block's own frame, whose origin is the middle of the bar's outer edge.
CENTRE_OF_GRAVITY = (0, 45)
MAX_DISTANCE, MAX_TURN = 20, np.pi / 9
GAINS = (100, 20)
SUBSTEPS = 10
SUBSTEP_SECONDS = 0.01


def on_block(states: np.ndarray, point: tuple[float, float] | np.ndarray) -> np.ndarray:
    """Where a point of the block's frame is in the arena, (..., 2)."""
    turned = complex(*point) * np.exp(1j * states[..., ANGLE])
    return states[..., BLOCK] + np.stack([turned.real, turned.imag], -1)


def turn_between(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The smaller angle, in 0..π."""
    return np.abs((first - second + np.pi) % (2 * np.pi) - np.pi)


def reached(states: np.ndarray, goals: np.ndarray, with_pusher: bool = True) -> np.ndarray:
    """Strict success is one distance over pusher and block together, and the block's angle."""
    offsets = (states - goals)[..., 0 if with_pusher else 2 : 4]
    turned = turn_between(states[..., ANGLE], goals[..., ANGLE])
    return (np.linalg.norm(offsets, axis=-1) < MAX_DISTANCE) & (turned < MAX_TURN)


def pusher_velocities(actions: np.ndarray) -> np.ndarray:
    """The velocity (T, 2) before each action (T, 2), from rest. Nothing resists the pusher."""
    velocities = []
    velocity = np.zeros(2)
    for remaining in actions.astype(float):
        velocities.append(velocity)
        for _ in range(SUBSTEPS):
            velocity = velocity + (GAINS[0] * remaining - GAINS[1] * velocity) * SUBSTEP_SECONDS
            remaining = remaining - velocity * SUBSTEP_SECONDS
    return np.array(velocities)
