"""A simulated scene, as CLEVRER's programs see it."""

import numpy as np

from worldloom.programs.scene import ATTRIBUTES, Event, Scene
from worldloom.worlds.collisions.physics import Body, Motion

MOVING_SPEED = 0.01  # view widths a second


def _collisions(motion: Motion) -> list[Event]:
    return [Event("collision", frozenset(hit.pair), hit.frame) for hit in motion.collisions]


def true_scene(bodies: list[Body], motion: Motion, observed: int, reruns: list[Motion]) -> Scene:
    """What happened in a video's `observed` frames, after them, and without each object."""
    hits = _collisions(motion)
    return Scene(
        attributes=[{name: getattr(body, name) for name in ATTRIBUTES} for body in bodies],
        in_view=motion.in_view[:observed],
        moving=np.linalg.norm(motion.rates[:observed, :, :2], axis=-1) > MOVING_SPEED,
        collisions=[hit for hit in hits if hit.frame < observed],
        unseen=[hit for hit in hits if hit.frame >= observed],
        counterfactual=lambda removed: _collisions(reruns[removed]),
    )
