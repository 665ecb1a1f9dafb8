"""The actions that a world model is tested under, and what each is scored against."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Condition:
    """The clip's own actions times `scale`, unless they are its `donor`'s or `shuffled` in time.

    The reference is the motion of the clip whose actions they are, times `scale`.
    """

    stage: int
    scale: float = 1
    donor: bool = False
    shuffled: bool = False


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
