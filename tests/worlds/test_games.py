import numpy as np
import pytest

import worldloom
from worldloom.pipeline.errors import WorldloomError
from worldloom.prm.training import GameWindows
from worldloom.store.manifests import digest
from worldloom.store.sequences import SequenceStore
from worldloom.worlds import games
from worldloom.worlds.games import Games, PlayConfig, write_play

CONFIG = PlayConfig(
    episodes={"train": 3, "validation": 1, "test": 1, "decoder": 1},
    min_frames=10, max_frames=30, max_lead_in=8, size=(16, 16), sticky_actions=0,
)  # fmt: skip


def play(path, game, seed=0, **changes):
    write_play(
        path, Games(known=[game], other=[], unseen=[]), CONFIG.model_copy(update=changes), seed
    )
    return SequenceStore(path, "episodes")


def test_any_environment_works_and_no_sequence_crosses_an_episodes_end(tmp_path):
    store = play(tmp_path / "play", "counting_game:Counting-v0")
    assert len({len(episode.frames) for episode in worldloom.open_episodes(store.path)}) > 1
    windows = GameWindows(store, [store.names()], "frames", 8, 4, 100)
    for frames, actions, _ in zip(*windows.load(windows.choose(0, 0, 200)), strict=True):
        assert np.diff(frames[:, 0, 0, 0].astype(int)).tolist() == (actions[:-1] + 1).tolist()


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


@pytest.mark.parametrize("game", ["ale_py:ALE/Pong-v5", "ALE/Pong"])
def test_any_spelling_of_an_atari_id_keeps_the_settings(game):
    environment = games._environment(game, 0.125)
    assert environment.action_space.n == 18
    assert environment.unwrapped.ale.getFloat("repeat_action_probability") == 0.125
