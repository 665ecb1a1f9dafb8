"""The actions that a world model is tested under, and what each is scored against."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from worldloom.pipeline.params import Section


class EvalConfig(Section):
    frames: int = Field(ge=2)
    lpips: bool
    policy_scenes: NonNegativeInt
    clips_per_video: PositiveInt = 1
    starts: Literal["random", "motion"] = "random"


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
