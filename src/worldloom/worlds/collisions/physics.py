"""Scenes and their motion. The camera sees the unit square; x points right and y down."""

from dataclasses import dataclass, replace

import numpy as np
import pymunk

from worldloom.programs.scene import COLORS, MATERIALS, SHAPES

RADIUS = 0.085
CUBE_HALF_SIDE = 0.075
STEPS_PER_SECOND = 50
SPEED_RANGE = (0.18, 0.32)  # view widths a second
SPEED_KEPT_PER_SECOND = 0.92
# Contacts of one pair that are closer together than this are one collision.
COLLISION_GAP_SECONDS = 0.5


@dataclass(frozen=True)
class Body:
    """An object and its state at frame 0, which may be outside the view."""

    color: str
    material: str
    shape: str
    position: tuple[float, float]
    angle: float
    velocity: tuple[float, float] = (0.0, 0.0)


@dataclass(frozen=True)
class Collision:
    pair: tuple[int, int]
    frame: int


@dataclass(frozen=True)
class Motion:
    """Poses (T, N, 3) as x, y, angle; their rates a second (T, N, 3); collisions in time order."""

    poses: np.ndarray
    rates: np.ndarray
    collisions: list[Collision]

    @property
    def in_view(self) -> np.ndarray:
        """(T, N): whether each object's centre is in the picture."""
        return (np.abs(self.poses[..., :2] - 0.5) < 0.5).all(-1)


def _add(space: pymunk.Space, body: Body) -> pymunk.Body:
    rigid = pymunk.Body()
    rigid.position = body.position
    rigid.angle = body.angle
    rigid.velocity = body.velocity
    outline: pymunk.Shape = (
        pymunk.Poly.create_box(rigid, (2 * CUBE_HALF_SIDE,) * 2)
        if body.shape == "cube"
        else pymunk.Circle(rigid, RADIUS)
    )
    outline.mass, outline.elasticity = 1.0, 0.95
    space.add(rigid, outline)
    return rigid


def simulate(bodies: list[Body], frames: int, fps: float, without: int | None = None) -> Motion:
    """Run the scene. The object `without` is left out, and its poses are NaN."""
    space = pymunk.Space()
    space.damping, space.collision_slop = SPEED_KEPT_PER_SECOND, 1e-3
    rigids = {_add(space, body): index for index, body in enumerate(bodies) if index != without}
    states = np.full((frames, len(bodies), 6), np.nan)
    collisions: list[Collision] = []
    last_contact: dict[tuple[int, int], float] = {}
    frame = 0

    def record(arbiter: pymunk.Arbiter, _space: pymunk.Space, _data: object) -> bool:
        first, second = sorted(rigids[shape.body] for shape in arbiter.shapes)
        if frame - last_contact.get((first, second), -np.inf) > COLLISION_GAP_SECONDS * fps:
            collisions.append(Collision((first, second), frame))
        last_contact[first, second] = frame
        return True

    space.add_default_collision_handler().begin = record
    substeps = max(1, round(STEPS_PER_SECOND / fps))
    for frame in range(frames):
        for _ in range(substeps if frame else 0):
            space.step(1 / fps / substeps)
        for rigid, index in rigids.items():
            pose, rate = (*rigid.position, rigid.angle), (*rigid.velocity, rigid.angular_velocity)
            states[frame, index] = pose + rate
    return Motion(states[..., :3], states[..., 3:], collisions)


def _aimed(body: Body, target: np.ndarray, seconds: float, rng: np.random.Generator) -> Body:
    """`body`, launched from a random side to reach `target` after `seconds`."""
    heading = rng.uniform(0, 2 * np.pi)
    direction = np.array([np.cos(heading), np.sin(heading)])
    speed = rng.uniform(*SPEED_RANGE)
    distance = speed * (SPEED_KEPT_PER_SECOND**seconds - 1) / np.log(SPEED_KEPT_PER_SECOND)
    start = target + rng.normal(0, RADIUS / 2, 2) - direction * (distance + 2 * RADIUS)
    return replace(body, position=tuple(start), velocity=tuple(speed * direction))


def _is_fair(motion: Motion, observed: int) -> bool:
    """Whether the video alone shows everything that the questions can ask about."""
    start, in_view = motion.poses[0, :, :2], motion.in_view
    gaps = np.linalg.norm(start[:, None] - start, axis=-1) + np.eye(len(start))
    return bool(
        gaps.min() > 2.6 * RADIUS
        and (in_view[:observed].sum(0) > observed // 8).all()
        and all(in_view[hit.frame, hit.pair].all() for hit in motion.collisions)
    )


def _with_repeated_colours(bodies: list[Body], rng: np.random.Generator) -> list[Body]:
    """Pairs of objects share a colour. They differ in shape, so that a question can name one."""
    bodies, unpaired = list(bodies), rng.permutation(len(bodies)).tolist()
    while unpaired:
        first = bodies[unpaired.pop()]
        for index in [i for i in unpaired if bodies[i].shape != first.shape][:1]:
            bodies[index] = replace(bodies[index], color=first.color)
            unpaired.remove(index)
    return bodies


def sample_scene(
    rng: np.random.Generator,
    objects: int,
    observed: int,
    total: int,
    fps: float,
    repeated_colours: bool = False,
) -> list[Body]:
    """One or two objects at rest, and the others each aimed at an earlier one.

    The video shows `observed` frames of `total`. Most scenes aim their last object to arrive
    after the video ends, which gives predictive questions something to ask.
    """
    while True:
        bodies: list[Body] = []
        resting = rng.integers(1, 3)
        ends_late = rng.random() < 0.7
        for index, color in enumerate(rng.choice(COLORS, objects, replace=False)):
            late = ends_late and index == objects - 1
            appearance = str(color), str(rng.choice(MATERIALS)), str(rng.choice(SHAPES))
            before = simulate(bodies, total, fps)
            for _ in range(20):
                body = Body(*appearance, tuple(rng.uniform(0.2, 0.8, 2)), rng.uniform(0, np.pi / 2))
                if index >= resting:
                    latest = 1 + observed * (index - resting + 1) // (objects - resting + 1)
                    frame = rng.integers(*((observed, total) if late else (1, latest + 1)))
                    target = before.poses[frame, rng.integers(index), :2]
                    body = _aimed(body, target, frame / fps, rng)
                if _is_fair(simulate([*bodies, body], total, fps), observed):
                    bodies.append(body)
                    break
            else:
                break
        if len(bodies) == objects:
            return _with_repeated_colours(bodies, rng) if repeated_colours else bodies
