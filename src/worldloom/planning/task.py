"""What the `plan` recipe needs of an environment."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from worldloom.data.store.controls import Controls
from worldloom.data.store.sequences import SequenceStore
from worldloom.data.worlds.play import PlayConfig


def seed_of(episode: str) -> int:
    """The number that ends an episode's name is the seed that it was reset with."""
    number = re.search(r"\d{1,18}$", episode)
    return int(number[0]) if number else 0


@dataclass(frozen=True)
class Moment:
    """The `state` (S,) that an episode with this `seed` reached by these `actions` (steps, A)."""

    seed: int
    actions: np.ndarray
    state: np.ndarray


@dataclass(frozen=True)
class Probed:
    """Something that slots should hold. Each function takes states (T, S).

    `targets` gives its values (T, k), and `errors` named means for guesses of them. `points` gives
    places on it (T, n, 2) as shares of the frame, so that only its own slot is read.
    """

    targets: Callable[[np.ndarray], np.ndarray]
    errors: Callable[[np.ndarray, np.ndarray], dict[str, float]]
    points: Callable[[np.ndarray], np.ndarray] | None = None


class Env(ABC):
    """One running episode. Actions are (A,), as they are stored."""

    @abstractmethod
    def restore(self, moment: Moment) -> None: ...

    @abstractmethod
    def step(self, action: np.ndarray) -> None: ...

    @abstractmethod
    def state(self) -> np.ndarray: ...

    @abstractmethod
    def render(self) -> np.ndarray:
        """(H, W, 3) uint8."""

    def frames(self, moment: Moment, actions: np.ndarray, every: int = 1) -> Iterator[np.ndarray]:
        """That of the moment, and then one after each `every` of the actions."""
        self.restore(moment)
        yield self.render()
        for number, action in enumerate(actions, 1):
            self.step(action)
            if number % every == 0:
                yield self.render()


class Task(ABC):
    """`success_rule` is a sentence for the report, and `units` names those of the probe."""

    name: str
    controls: Controls
    state_dim: int
    success_rule: str
    units: str

    @abstractmethod
    def env(self, size: tuple[int, int]) -> Env: ...

    @abstractmethod
    def collect(self, folder: Path, config: PlayConfig, seed: int) -> None:
        """Write play, as a folder of videos with their actions and states."""

    @abstractmethod
    def successes(self, states: np.ndarray, goals: np.ndarray) -> dict[str, np.ndarray]:
        """Whether states (..., S) meet their goals, by kind of success. `strict` comes first."""

    @abstractmethod
    def proprio(self, states: np.ndarray) -> np.ndarray:
        """(..., P): what a planner from pixels may also know."""

    @abstractmethod
    def state_slots(self, states: np.ndarray) -> np.ndarray:
        """(..., N, D): the encoders' ceiling."""

    @abstractmethod
    def probed(self) -> list[Probed]: ...

    @abstractmethod
    def is_blind(self, errors: Mapping[str, float]) -> bool:
        """Whether a probe with these mean errors finds too little to plan on."""

    def futures(self) -> Callable[[np.ndarray, np.ndarray], np.ndarray] | None:
        """If it can be run fast: from a state and plans (n, blocks, steps, A) to (n, blocks, S)."""
        return None

    def about_goal(self, start: np.ndarray, goal: np.ndarray) -> dict[str, bool]:
        """Named groups that a goal may be in, whose success is also reported apart."""
        return {}

    def controls_after(self, actions: np.ndarray) -> Controls:
        """Those of a model that learns from these actions (steps, A)."""
        return self.controls

    def time_limits(self, truth: SequenceStore, names: list[str], beyond: int) -> dict[str, int]:
        """For recorded episodes, the step at which each ends whatever is done. One that can go on
        for `beyond` steps past its record is left out."""
        return {}

    def check(self, config: PlayConfig) -> None:
        """Refuse, before any long work, what could not be planned in."""
        return None

    def episode_frames(
        self, size: tuple[int, int], seed: int, states: np.ndarray, actions: np.ndarray
    ) -> Iterator[np.ndarray]:
        """A recorded episode's, for its states (T, S) and its actions (T, steps, A)."""
        start = Moment(seed, actions[0, :0], states[0])
        return self.env(size).frames(start, np.concatenate(actions[:-1]), actions.shape[1])

    def notes(self, world: Path) -> list[str]:
        """Sentences on the play that was collected there."""
        return []
