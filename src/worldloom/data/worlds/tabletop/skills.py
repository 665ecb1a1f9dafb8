"""Scripted skills. Lengths are in frame widths, with y down; angles are in radians."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

COLOURS = {
    "red": (205, 45, 40),
    "green": (45, 160, 70),
    "blue": (45, 85, 210),
    "yellow": (235, 200, 40),
    "purple": (140, 60, 180),
    "orange": (240, 130, 30),
}
LOOSE = ("bowl", "block", "cube", "sponge", "cup")
DRAWER_SHUT, DRAWER_TRAVEL = 0.17, 0.17
SPEED = 0.034  # mean, a frame
SPACING = 0.2

CAPTIONS = {
    "pick_place": (
        "pick up the {block} block and set it down", "Grab the {block} block",
        "picking the block up", "she places the {block} block on the table",
    ),
    "stack_unstack": (
        "stack the {block} block on the {cube} one", "Stacks two blocks",
        "put the {block} block on top of the {cube} block", "pile up the blocks",
    ),
    "insert_remove": (
        "put the {cube} block in the bowl", "Drop the block into the bowl.",
        "inserting a block into the bowl",
    ),
    "wash_rinse": ("wipe the table", "Scrub the table with the sponge", "cleaning up a spill"),
    "stir": ("stir the bowl", "Mix what is in the bowl", "gently stirring"),
    "pour": ("pour the cup into the bowl", "Pours some water", "tip the {cup} cup out"),
    "open": ("open the drawer", "Pull the drawer open", "the drawer is opened"),
    "close": ("close the drawer", "Push the drawer shut", "shutting the drawer"),
}  # fmt: skip


@dataclass(frozen=True)
class Step:
    """The scene in one frame. `hand` is x, y, angle and grip (1 is closed); a pose lacks grip."""

    hand: np.ndarray
    poses: dict[str, np.ndarray]
    held: str | None


@dataclass(frozen=True)
class Done:
    """A skill, and the frames [start, stop) that it took."""

    primitive: str
    start: int
    stop: int


class Script:
    """Lays out a table, and records one frame after another of skills on it."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.speed = SPEED * rng.uniform(0.8, 1.2)
        opening = DRAWER_TRAVEL * rng.integers(2)
        self.poses = {"drawer": np.array([rng.uniform(0.3, 0.7), DRAWER_SHUT + opening, 0])}
        for name in LOOSE:
            self.poses[name] = np.array([*self._free_spot(), rng.uniform(-0.5, 0.5)])
        self.hand = np.array([*rng.uniform([0.3, 0.35], [0.7, 0.65]), rng.uniform(-0.15, 0.15), 0])
        self.held: str | None = None
        self.steps = [Step(self.hand, self.poses, None)]

    def _free_spot(self) -> np.ndarray:
        spots = self.rng.uniform([0.18, 0.3], [0.82, 0.7], (40, 2))
        taken = np.array([pose[:2] for pose in self.poses.values()])
        room = np.linalg.norm(spots[:, None] - taken, axis=2).min(1)
        return spots[np.minimum(room, SPACING).argmax()]

    def _follow(self, changes: np.ndarray) -> None:
        """Move the hand, and what it holds, through `changes` (n, 4) from where it is now."""
        for hand in self.hand + changes:
            if self.held:
                moved = self.poses[self.held] + (hand - self.hand)[:3]
                self.poses = self.poses | {self.held: moved}
            self.hand = hand
            self.steps.append(Step(hand, self.poses, self.held))

    def _go(self, target: np.ndarray, grip: float | None = None) -> None:
        change = np.array([*(target[:2] - self.hand[:2]), 0, 0])
        frames = max(3, round(float(np.linalg.norm(change)) / self.speed))
        time = np.arange(1, frames + 1) / frames
        changes = (time + time**2 * (3 - 2 * time))[:, None] / 2 * change
        if grip is not None:  # the fingers move as the hand arrives
            changes[-2:, 3] = np.array([0.5, 1]) * (grip - self.hand[3])
        self._follow(changes)

    def _swing(self, frames: int, path: Callable[[np.ndarray], tuple]) -> None:
        """Follow a closed `path` from a phase in (0, 2π] to changes of x, y and angle."""
        phase = 2 * np.pi * np.arange(1, frames + 1) / frames
        self._follow(np.stack(np.broadcast_arrays(*path(phase), 0), 1))

    def take(self, name: str) -> None:
        self._go(self.poses[name], grip=1)
        self.held = name

    def _carry(self, target: np.ndarray) -> None:
        self._go(target, grip=0)
        self.held = None

    def perform(self, primitive: str) -> None:
        side = self.rng.choice([-1, 1])
        if primitive in ("open", "close"):
            self.take("drawer")
            y = DRAWER_SHUT + DRAWER_TRAVEL * (primitive == "open")
            self._carry(np.array([self.hand[0], y]))
        elif primitive == "stir":
            self._go(self.poses["bowl"] - [0.045, 0, 0])
            for _ in range(2):
                self._swing(8, lambda a: (0.045 * (1 - np.cos(a)), 0.045 * side * np.sin(a), 0))
        elif primitive == "wash_rinse":
            self.take("sponge")
            for _ in range(2):
                self._swing(8, lambda a: (0.055 * side * np.sin(a), 0, 0))
            self._carry(self._free_spot())
        elif primitive == "pour":
            self.take("cup")
            self._go(self.poses["bowl"] - [0.1 * side, 0, 0])
            self._swing(12, lambda a: (0, 0, 0.12 * side * (1 - np.cos(a))))
            self._carry(self._free_spot())
        elif primitive == "insert_remove":
            self.take("cube")
            self._carry(self.poses["bowl"])
        else:
            self.take("block")
            self._carry(self.poses["cube"] if primitive == "stack_unstack" else self._free_spot())

    def run(self, frames: int) -> list[Done]:
        """Perform random skills, none twice running, until there are `frames` steps."""
        done: list[Done] = []
        while len(self.steps) < frames:
            is_open = self.poses["drawer"][1] > DRAWER_SHUT + DRAWER_TRAVEL / 2
            barred = {"open" if is_open else "close", *(skill.primitive for skill in done[-2:])}
            primitive = str(self.rng.choice([name for name in CAPTIONS if name not in barred]))
            start = len(self.steps) - 1
            self.perform(primitive)
            done.append(Done(primitive, start, min(frames, len(self.steps) - 1)))
        del self.steps[frames:]
        return done
