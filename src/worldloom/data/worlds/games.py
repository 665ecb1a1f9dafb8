"""Play in Atari, or in any Gymnasium environment with images and discrete actions."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import ale_py
import cv2
import gymnasium
import numpy as np
from ale_py.env import AtariEnv
from gymnasium.wrappers import AtariPreprocessing, MaxAndSkipObservation
from joblib import Parallel, delayed
from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from worldloom.data.store.sequences import write_sequences
from worldloom.data.worlds.play import POLICY, run_headless
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import Section, Side
from worldloom.pipeline.plugins import OwnClass, search_project_first
from worldloom.pipeline.progress import progress

ENTRY_POINTS = ("ale_py.env:AtariEnv", "ale_py:AtariEnv", ale_py.AtariEnv)

OWN_STATE = "state", "agent_pos"  # the attributes that classic control and MiniGrid keep it in
ATTEMPTS = 50  # at an episode that is long enough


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
        self.rom: str = atari._game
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


class Games(Section):
    """Gymnasium ids. Models train on `known` and `other`; `known` and `unseen` are scored."""

    known: list[str] = Field(min_length=1)
    other: list[str]
    unseen: list[str]

    @property
    def groups(self) -> dict[str, str]:
        return {game: group for group, games in self for game in games}

    @model_validator(mode="after")
    def _each_once(self) -> Self:
        if len(self.groups) < len(self.known + self.other + self.unseen):
            raise ValueError("a game is listed twice")
        return self


class EpisodeCounts(Section):
    train: PositiveInt
    validation: PositiveInt
    test: PositiveInt
    decoder: PositiveInt


class PlayConfig(Section):
    episodes: EpisodeCounts
    min_frames: int = Field(ge=2)
    max_frames: PositiveInt
    max_lead_in: NonNegativeInt
    size: tuple[Side, Side]
    sticky_actions: float = Field(ge=0, lt=1)
    policy: str | None = None  # module:Name, in the place of random play


@contextmanager
def refusing(game: str) -> Iterator[None]:
    """Turn whatever an environment raises into an error that names it."""
    try:
        yield
    except Exception as error:
        cause = " ".join(str(error).split())
        if not isinstance(error, WorldloomError | gymnasium.error.Error):
            cause = f"fails with {type(error).__name__}: {cause}"
        raise WorldloomError(f"prm.games: {game}: {cause}") from error


@lru_cache(1)
def _environment(game: str, sticky_actions: float) -> tuple[gymnasium.Env, Console | None]:
    """The game, and its console if it is Atari's."""
    run_headless()
    search_project_first()
    # Only Gymnasium knows what an id with a module, or without a version, stands for.
    environment = gymnasium.make(game)
    spec = environment.unwrapped.spec
    if spec and spec.entry_point in ENTRY_POINTS:
        environment.close()
        environment = gymnasium.make(game, full_action_space=True)
    images, actions = environment.observation_space, environment.action_space
    if not isinstance(actions, gymnasium.spaces.Discrete):
        raise WorldloomError(f"its actions are {actions}, not Discrete")
    if (
        images.dtype != np.uint8
        or len(images.shape or ()) < 2
        or (images.shape or ())[2:] not in ((), (1,), (3,))
    ):
        raise WorldloomError(f"its observations are {images}, not uint8 images (H, W, 3) or grey")
    if not isinstance(environment.unwrapped, AtariEnv):
        return environment, None
    console = Console(environment)
    # It takes effect when the game is loaded, as it is at each reset with a seed.
    console.setFloat("repeat_action_probability", sticky_actions)
    return environment, console


class Game:
    """An environment, from a reset on.

    A choice is an action's place in the environment's space. An action is stored by its number,
    which in Atari is the console's.
    """

    def __init__(self, name: str, config: PlayConfig, seed: int) -> None:
        self.environment, self.console = _environment(name, config.sticky_actions)
        self.space: Any = self.environment.action_space
        self.size = config.size
        self.image, self.info = self.environment.reset(seed=seed)
        self.ended = False

    @property
    def rom(self) -> str | None:
        return self.console.rom if self.console else None

    def step(self, choice: int) -> int:
        """Returns the action's number."""
        self.image, _, won_or_lost, cut, self.info = self.environment.step(
            self.space.start + choice
        )
        self.ended = won_or_lost or cut
        return self.console.action if self.console else int(choice)

    def frame(self) -> np.ndarray:
        """(H, W, 3) uint8."""
        small = cv2.resize(self.image, self.size[::-1], interpolation=cv2.INTER_AREA)
        return np.ascontiguousarray(np.broadcast_to(np.atleast_3d(small), (*self.size, 3)))

    def state(self) -> np.ndarray:
        """(S,): the console's memory, or the environment's own state. Without one it is empty."""
        if self.console:
            return self.console.getRAM()
        own = (getattr(self.environment.unwrapped, name, None) for name in OWN_STATE)
        for found in (self.info.get("state"), *own):
            with suppress(TypeError, ValueError):  # it is not numbers
                if np.isfinite(state := np.array(found, np.float32).ravel()).all():
                    return state
        return np.empty(0, np.float32)


@dataclass(frozen=True)
class Episode:
    """Frames (T, H, W, 3), the action (T,) taken at each, their states (T, S), and how many actions
    are numbered. Where the game ends, the action is 0."""

    frames: np.ndarray
    actions: np.ndarray
    states: np.ndarray
    action_count: int
    rom: str | None


def _policy(name: str, game: Game, seed: int) -> Callable[[], int]:
    """It gives the choice for the game's latest observation."""
    random.seed(seed)
    np.random.seed(seed)
    game.space.seed(seed)
    own = OwnClass.named(name, POLICY)
    policy = own.make({}, {})

    def choose() -> int:
        with own.trying("its call"):
            action = np.asarray(policy(game.image)).item()
        if action not in game.space:
            raise own.refusal(f"gives {action}, which is not an action of {game.space}")
        return int(action - game.space.start)

    return choose


def play_episode(name: str, config: PlayConfig, seed: list[int]) -> Episode:
    """It starts after a random lead-in, and stops where the game ends."""
    rng = np.random.default_rng(seed)
    with refusing(name):
        space: Any = _environment(name, config.sticky_actions)[0].action_space
        for attempt in range(ATTEMPTS):
            lead_in = int(rng.integers((config.max_lead_in >> attempt) + 1))
            choices = rng.integers(space.n, size=lead_in + config.max_frames)
            game = Game(name, config, own_seed := int(rng.integers(2**31)))
            policy = _policy(config.policy, game, own_seed) if config.policy else None
            frames, states, taken = [], [], np.zeros_like(choices)
            for step, choice in enumerate(choices):
                if step >= lead_in:
                    frames.append(game.frame())
                    states.append(game.state())
                if game.ended:
                    break
                taken[step] = game.step(policy() if policy and step >= lead_in else choice)
            if len(frames) >= config.min_frames:
                # A state that comes and goes, or changes its size, is of no use.
                kept = states if len(set(map(len, states))) == 1 else np.empty((len(frames), 0))
                actions = taken[lead_in : lead_in + len(frames)]
                count = Console.actions if game.console else int(space.n)
                return Episode(np.stack(frames), actions, np.array(kept), count, game.rom)
        raise WorldloomError(
            f"none of {ATTEMPTS} episodes lasted prm.play.min_frames, {config.min_frames}"
        )


def write_play(out: Path, truth: Path, games: Games, config: PlayConfig, seed: int) -> None:
    """Store every split, and apart from them the states. An unseen game's episodes of the split
    `decoder` teach only the decoder and the probes."""
    for game in games.groups:
        with refusing(game):
            _environment(game, config.sticky_actions)
    splits = {
        "known": ("train", "validation", "test"),
        "other": ("train", "validation"),
        "unseen": ("decoder", "validation", "test"),
    }
    records = [
        {"name": f"{game}/{split}-{index}", "game": game, "group": group, "split": split}
        for game, group in games.groups.items()
        for split in splits[group]
        for index in range(getattr(config.episodes, split))
    ]
    # Seeded by name, so that adding a game or episodes leaves the others as they were.
    played = Parallel(n_jobs=-1, return_as="generator")(
        delayed(play_episode)(record["game"], config, [seed, *record["name"].encode()])
        for record in records
    )
    with write_sequences(out, "episodes") as writer, write_sequences(truth, "states") as states:
        writer.details.update(size=config.size, actions=0, skipped={})
        for episode, record in zip(
            progress(played, "playing", "episode", len(records)), records, strict=True
        ):
            writer.add(record, frames=episode.frames, actions=episode.actions)
            writer.details["actions"] = max(writer.details["actions"], episode.action_count)
            if episode.states.size:
                states.add({"name": record["name"], "rom": episode.rom}, states=episode.states)
