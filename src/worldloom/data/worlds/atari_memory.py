"""Where Atari games keep the positions of the player, a ball and an enemy.

The addresses are those of AtariARI (Anand et al., 2019). A game is listed if its player's values
follow the sprite in the picture, and random play moves them by 5 pixels or more in 15 steps.
tests/worlds/test_atari_memory.py checks both.
"""

from dataclasses import dataclass

import numpy as np

SCREEN = 210, 160  # height, width
PLAYER = "player"
PART_NAMES = PLAYER, "ball", "enemy"


@dataclass(frozen=True)
class Part:
    """The addresses of a thing's `x` and `y`, where it moves that way.

    The pixel at its middle is those values plus `origin`, an x and a y. Some count y `upward`.
    """

    x: int | None
    y: int | None
    origin: tuple[int, int]
    upward: bool = False

    @property
    def addresses(self) -> list[int]:
        return [address for address in (self.x, self.y) if address is not None]

    def pixels(self, values: np.ndarray) -> np.ndarray:
        """Points (..., 2) on the screen, for the values (..., addresses)."""
        axes = np.diag([1, -1 if self.upward else 1])[[self.x is not None, self.y is not None]]
        return values @ axes + self.origin


# By the name of the game's ROM.
PARTS = {
    "berzerk": {PLAYER: Part(19, 11, (7, 14))},
    "boxing": {PLAYER: Part(32, 34, (11, 61)), "enemy": Part(33, 35, (10, 60))},
    "breakout": {PLAYER: Part(72, None, (-42, 190)), "ball": Part(99, 101, (-48, 10))},
    "freeway": {PLAYER: Part(None, 14, (47, 197), True), "enemy": Part(108, None, (0, 176))},
    "frostbite": {PLAYER: Part(102, 100, (3, 36))},
    "hero": {PLAYER: Part(27, 31, (4, 145), True)},
    "montezuma_revenge": {PLAYER: Part(42, 43, (2, 319), True), "enemy": Part(47, None, (35, 173))},
    "ms_pacman": {PLAYER: Part(10, 16, (-8, 5)), "enemy": Part(9, 15, (-9, 6))},
    "pitfall": {PLAYER: Part(97, 105, (3, 79))},
    "pong": {
        PLAYER: Part(None, 51, (141, -4)),
        "ball": Part(49, 54, (-49, -13)),
        "enemy": Part(None, 50, (17, -9)),
    },
    "private_eye": {PLAYER: Part(63, 86, (3, 186), True)},
    "qbert": {PLAYER: Part(43, 67, (0, 1))},
    "seaquest": {PLAYER: Part(70, 97, (7, 39))},
    "skiing": {PLAYER: Part(25, None, (5, 46))},
    "tennis": {PLAYER: Part(26, 24, (2, 173), True), "enemy": Part(27, 25, (1, 174), True)},
    "yars_revenge": {PLAYER: Part(32, 31, (3, 11)), "enemy": Part(43, 42, (7, 11))},
}


def positions(rom: str | None, states: np.ndarray) -> dict[str, np.ndarray]:
    """Each known part's values (T, k), for an episode's states (T, S).

    Outside Atari there is no `rom`, and the whole state stands for the player. A game writes 0
    for a ball or an enemy that is out of play, and those rows are NaN.
    """
    if rom is None:
        return {PLAYER: states.astype(np.float32)}
    found = {}
    for name, part in PARTS.get(rom, {}).items():
        found[name] = values = states[:, part.addresses].astype(np.float32)
        if name != PLAYER:
            values[(values == 0).any(1)] = np.nan
    return found
