"""The actions that a world model is tested under, and its stored latents and rollouts."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from worldloom.data.store.folders import why_skipped
from worldloom.data.store.sequences import LazySequence, SequenceStore
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import Section


class EvalConfig(Section):
    frames: int = Field(ge=2)
    lpips: bool
    policy_scenes: NonNegativeInt
    clips_per_video: PositiveInt
    starts: Literal["random", "motion"]


@dataclass(frozen=True)
class Condition:
    """The clip's own actions times `scale`, unless they are its `donor`'s or `shuffled` in time.

    The reference is the motion of the clip whose actions they are, times `scale`. Only moves are
    scaled: a gripper opens and closes as it did, and at 0 stays as it is.
    """

    stage: int
    scale: float = 1
    donor: bool = False
    shuffled: bool = False
    adapted_for: int | None = None  # steps, if not all of them

    @property
    def is_true(self) -> bool:
        """Whether it should give the clip's true video."""
        return self.scale == 1 and not (self.donor or self.shuffled)

    @property
    def on_every_clip(self) -> bool:
        """Tracking takes time, so scaled actions are tried on each video's first clip alone."""
        return self.scale == 1


CONDITIONS = {
    "own": Condition(2),
    "own_transferred": Condition(2, donor=True),
    "recorded": Condition(3),
    "zero": Condition(3, scale=0),
    "transferred": Condition(3, donor=True),
    "shuffled": Condition(3, shuffled=True),
    "halved": Condition(3, scale=0.5),
    "doubled": Condition(3, scale=2),
}


def with_curve(curve: list[int]) -> dict[str, Condition]:
    """CONDITIONS, and the recorded commands after each shorter adaptation."""
    return CONDITIONS | {f"after_{steps}": Condition(3, adapted_for=steps) for steps in curve}


def _opened(path: str | PathLike[str], kind: str) -> SequenceStore:
    folder = Path(path).expanduser()
    if reason := why_skipped(folder):
        raise WorldloomError(f"{folder}: has no {kind}. {reason}")
    return SequenceStore(folder, kind)


def open_latents(path: str | PathLike[str]) -> dict[str, LazySequence]:
    """By episode, latents (T, Z). Row t leads from frame t to t + 1; the last is a still pair's."""
    store = _opened(path, "latents")
    return {name: store.sequence(name, "latents") for name in store.names()}


def open_rollouts(path: str | PathLike[str]) -> dict[str, dict[str, LazySequence]]:
    """By clip and then by condition, a video (T, H, W, 3) uint8 that starts with the true frame."""
    store = _opened(path, "rollouts")
    conditions = with_curve(store.details["curve"])
    return {
        name: {key: store.sequence(name, key) for key in conditions if store.has(name, key)}
        for name in store.names()
    }
