"""Atari frames without flicker, and one numbering of actions, for any id and any wrappers."""

from typing import Any

import ale_py
import gymnasium
import numpy as np
from gymnasium.wrappers import AtariPreprocessing, MaxAndSkipObservation

ENTRY_POINTS = ("ale_py.env:AtariEnv", "ale_py:AtariEnv", ale_py.AtariEnv)

ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)  # or each process prints a banner


def _pools_frames(environment: gymnasium.Env) -> bool:
    if not isinstance(environment, gymnasium.Wrapper):
        return False
    return (
        isinstance(environment, MaxAndSkipObservation)
        or (isinstance(environment, AtariPreprocessing) and environment.frame_skip > 1)
        or _pools_frames(environment.env)
    )


class Console:
    """Takes the place of a game's emulator, which lies under all its wrappers.

    Many games draw a sprite only on every other frame, so its screen is the maximum of the last
    two, unless a wrapper takes that already. `action` is the last one that reached it, by ALE's
    number. A game's own index differs from that wherever it has fewer than all 18.
    """

    actions = len(ale_py.Action.__members__)

    def __init__(self, environment: gymnasium.Env) -> None:
        atari: Any = environment.unwrapped
        self.ale = atari.ale
        atari.ale = self
        self.action = 0
        self.pools = not _pools_frames(environment)
        self.earlier: dict[str, np.ndarray] = {}  # the frame before, by the method that reads it

    def __getattr__(self, name: str) -> Any:
        return getattr(self.ale, name)

    def reset_game(self) -> None:
        self.ale.reset_game()
        # Unlike an observation, what `render` shows may first be asked for many steps later.
        self.earlier = {"getScreenRGB": self.ale.getScreenRGB()} if self.pools else {}

    def act(self, action: ale_py.Action, *strength: float) -> float:
        self.action = int(action.value)
        if not self.ale.game_over():  # after which the screen stands still
            self.earlier = {read: getattr(self.ale, read)() for read in self.earlier}
        return self.ale.act(action, *strength)

    def _screen(self, read: str, out: np.ndarray | None) -> np.ndarray:
        frame = getattr(self.ale, read)()
        earlier = self.earlier.setdefault(read, frame) if self.pools else frame
        return np.maximum(earlier, frame, out=out)

    def getScreenRGB(self, out: np.ndarray | None = None) -> np.ndarray:
        return self._screen("getScreenRGB", out)

    def getScreenGrayscale(self, out: np.ndarray | None = None) -> np.ndarray:
        return self._screen("getScreenGrayscale", out)
