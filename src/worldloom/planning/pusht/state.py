"""Slots made of the simulator's state, which are the encoders' ceiling."""

import numpy as np

from worldloom.store.pusht import (
    ANGLE,
    ARENA,
    CENTRE_OF_GRAVITY,
    MAX_DISTANCE,
    MAX_TURN,
    PUSHER,
    on_block,
)

STATE_SLOTS = 2
STATE_SLOT_DIM = 5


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
