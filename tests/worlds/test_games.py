import sys

import ale_py
import numpy as np
import pytest

import worldloom
from worldloom.data.store.manifests import digest
from worldloom.data.store.sequences import SequenceStore
from worldloom.data.worlds import games
from worldloom.data.worlds.games import Games, PlayConfig, write_play
from worldloom.pipeline.errors import WorldloomError
from worldloom.prm.play import GameWindows

CONFIG = PlayConfig(
    episodes={"train": 3, "validation": 1, "test": 1, "decoder": 1},
    min_frames=10, max_frames=30, max_lead_in=8, size=(16, 16), sticky_actions=0,
)  # fmt: skip


def play(path, game, seed=0, **changes):
    listed = Games(known=[game], other=[], unseen=[])
    write_play(path, path.with_suffix(".truth"), listed, CONFIG.model_copy(update=changes), seed)
    return SequenceStore(path, "episodes")


def test_any_environment_works_and_no_sequence_crosses_an_episodes_end(tmp_path):
    store = play(tmp_path / "play", "counting_game:Counting-v0")
    assert len({len(episode.frames) for episode in worldloom.open_episodes(store.path)}) > 1
    windows = GameWindows(store, [store.names()], "frames", 8, 4)
    for frames, actions, _ in zip(*windows.load(windows.choose(0, 0, 200)), strict=True):
        assert np.diff(frames[:, 0, 0, 0].astype(int)).tolist() == (actions[:-1] + 1).tolist()


def test_an_environments_own_state_is_kept_apart_and_a_users_policy_can_play(tmp_path):
    store = play(tmp_path / "play", "counting_game:Counting-v0", policy="counting_game:Twos")
    truth = SequenceStore(tmp_path / "play.truth", "states")
    for name in store.names():
        assert set(store.sequence(name, "actions")[:-1]) == {1}  # the space starts at 1
        assert not store.has(name, "states")
        shown = store.sequence(name, "frames")[:, 0, 0, :1]
        assert np.array_equal(truth.sequence(name, "states")[:], shown)
    with pytest.raises(WorldloomError, match="gives 7, which is not an action of Discrete"):
        play(tmp_path / "bad", "counting_game:Counting-v0", policy="counting_game:Sevens")


def test_atari_has_18_actions_and_depends_on_the_seed_and_on_sticky_actions(tmp_path):
    first, again = (play(tmp_path / name, "ALE/Breakout-v5") for name in "ab")
    assert first.details["actions"] == 18
    assert digest(first.path) == digest(again.path)
    assert digest(first.path) != digest(play(tmp_path / "c", "ALE/Breakout-v5", seed=1).path)
    assert digest(first.path) != digest(
        play(tmp_path / "d", "ALE/Breakout-v5", sticky_actions=0.9).path
    )


@pytest.mark.parametrize(
    ("game", "message"),
    [
        ("ALE/Alein-v5", "Did you mean: `Alien`"),
        ("CartPole-v1", "not uint8 images"),
        ("Pendulum-v1", "not Discrete"),
    ],
)
def test_an_unusable_environment_is_named(tmp_path, game, message):
    with pytest.raises(WorldloomError, match=f"{game}: .*{message}"):
        play(tmp_path / "play", game)


@pytest.mark.parametrize("game", ["ale_py:ALE/Pong-v5", "ALE/Pong", "Pong-v4"])
def test_any_spelling_of_an_atari_id_keeps_the_settings(game):
    environment, console = games._environment(game, 0.125)
    assert environment.action_space.n == 18
    assert console.getFloat("repeat_action_probability") == 0.125


def episode(game, frames=24, size=(210, 160)):
    """From the game's first frame."""
    changes = {"max_lead_in": 0, "max_frames": frames, "size": size}
    found = games.play_episode(game, CONFIG.model_copy(update=changes), [0])
    return found.frames, found.actions, found.action_count


def replayed(rom, actions, skip, read="getScreenRGB"):
    """The maximum of each step's last two frames, from the bare emulator and its own numbers."""
    atari = ale_py.AtariEnv(rom, repeat_action_probability=0)
    atari.reset(seed=0)
    screens = [getattr(atari.ale, read)()]
    for action in np.repeat(actions[:-1], skip):
        atari.ale.act(ale_py.Action(action))
        screens.append(getattr(atari.ale, read)())
    return np.maximum(screens[:-1], screens[1:])[skip - 1 :: skip]


@pytest.mark.parametrize(
    ("game", "rom", "skip"),
    [
        ("ALE/Asteroids-v5", "asteroids", 4),
        ("AsteroidsNoFrameskip-v4", "asteroids", 1),
        ("ALE/Skiing-v5", "skiing", 4),
    ],
)
def test_frames_are_pooled_and_the_stored_actions_replay_on_the_emulator(game, rom, skip):
    frames, actions, count = episode(game)
    assert count == 18
    assert np.array_equal(frames[1:], replayed(rom, actions, skip))


@pytest.mark.parametrize("game", ["ALE/Asteroids-v5", "Asteroids-v4"])
def test_every_frame_of_asteroids_shows_them(game):
    field = episode(game)[0][1:, 18:200]
    ship = (field == (240, 128, 128)).all(-1)
    assert (field.any(-1) & ~ship).sum((1, 2)).min() > 150


def test_skiing_is_played_without_the_fire_button_that_it_lacks():
    assert set(episode("ALE/Skiing-v5", 80, (16, 16))[1]) == {0, 2, 3, 4, 5, 6, 7, 8, 9}


WRAPPED = """
import ale_py
import gymnasium as gym
from gymnasium import wrappers as w

def asteroids(**options):
    return gym.make("ALE/Asteroids-v5", **options)

def whole(game, **options):
    return w.AtariPreprocessing(game, noop_max=0, screen_size=(160, 210), **options)

def turning():
    return w.TransformAction(asteroids(), lambda action: action + 3, gym.spaces.Discrete(2))

gym.register("Preprocessed-v0", lambda: whole(asteroids(frameskip=1)))
gym.register("Resized-v0", lambda: whole(asteroids(), frame_skip=1))
gym.register("Skipped-v0", lambda: w.MaxAndSkipObservation(asteroids(frameskip=1)))
gym.register("Turning-v0", turning)
gym.register("Broken-v0", lambda: w.TransformAction(asteroids(), lambda action: 1 / 0, None))
"""


@pytest.fixture
def beside_the_params(tmp_path, monkeypatch):
    (tmp_path / "wrapped_games.py").write_text(WRAPPED)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())


@pytest.mark.usefixtures("beside_the_params")
@pytest.mark.parametrize("name", ["Preprocessed", "Resized", "Skipped", "Turning"])
def test_a_wrapped_game_is_pooled_once_and_its_actions_have_the_emulators_numbers(name):
    frames, actions, count = episode(f"wrapped_games:{name}-v0")
    grey = name in ("Preprocessed", "Resized")
    wanted = replayed("asteroids", actions, 4, "getScreenGrayscale" if grey else "getScreenRGB")
    assert np.array_equal(frames[1:, ..., 0] if grey else frames[1:], wanted)
    assert count == 18
    assert set(actions) == {3, 4} if name == "Turning" else actions.max() > 13  # it has 14


@pytest.mark.usefixtures("beside_the_params")
def test_a_game_that_fails_in_play_is_named():
    with pytest.raises(WorldloomError, match="Broken-v0: fails with ZeroDivisionError"):
        episode("wrapped_games:Broken-v0")
