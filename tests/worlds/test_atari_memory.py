"""Each address against the game's own pictures, and the rule by which its game was chosen."""

import cv2
import numpy as np
import pytest

from worldloom.data.worlds.atari_memory import PARTS, PLAYER, SCREEN, Part, positions
from worldloom.data.worlds.games import PlayConfig, play_episode

CONFIG = PlayConfig(
    episodes={"train": 1, "validation": 1, "test": 1, "decoder": 1},
    min_frames=48, max_frames=160, max_lead_in=80, size=SCREEN, sticky_actions=0,
)  # fmt: skip


@pytest.mark.parametrize("rom", PARTS)
def test_the_addresses_follow_their_sprites_and_random_play_moves_the_player(rom):
    game = f"ALE/{rom.title().replace('_', '')}-v5"
    episodes = [play_episode(game, CONFIG, [seed]) for seed in range(5)]
    assert {episode.rom for episode in episodes} == {rom}
    players = [positions(rom, episode.states)[PLAYER] for episode in episodes]
    assert np.concatenate([np.linalg.norm(p[15:] - p[:-15], axis=1) for p in players]).mean() > 4

    frames = np.concatenate([episode.frames[::8] for episode in episodes])
    differs = np.abs(frames - np.median(frames, 0)).max(3) > 20
    near = np.stack([cv2.blur(mask.astype(np.float32), (7, 7)) for mask in differs])
    states = np.concatenate([episode.states[::8] for episode in episodes])
    for name, values in positions(rom, states).items():
        times = np.flatnonzero(np.isfinite(values[:, 0]))
        x, y = PARTS[rom][name].pixels(values[times]).clip(0, (159, 209)).astype(int).T
        own, at_other_times = near[times, y, x].mean(), near[:, y, x].mean()
        assert own > 1.3 * at_other_times, name


def test_a_part_is_placed_on_the_screen_and_is_absent_at_zero():
    assert Part(None, 9, (47, 197), upward=True).pixels(np.array([[10]])).tolist() == [[47, 187]]
    memory = np.zeros((2, 128), np.uint8)
    memory[:, 72], memory[1, [99, 101]] = (0, 5), (7, 8)
    found = positions("breakout", memory)
    assert found[PLAYER].tolist() == [[0], [5]]
    np.testing.assert_array_equal(found["ball"], [[np.nan, np.nan], [7, 8]])
    assert positions("alien", memory) == {}
