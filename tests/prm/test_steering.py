import numpy as np
import pytest
import torch

from worldloom.data.store.sequences import SequenceStore
from worldloom.data.worlds.games import Games, PlayConfig, write_play
from worldloom.evaluation.game_state import Truth
from worldloom.evaluation.steering import steering_trials, write_goals
from worldloom.prm.config import OwnArm, SteeringConfig
from worldloom.recipes.prm.own_model import new_model

PLAY = PlayConfig(
    episodes={"train": 1, "validation": 1, "test": 6, "decoder": 1},
    min_frames=2, max_frames=2, max_lead_in=8, size=(210, 160), sticky_actions=0,
)  # fmt: skip
CEM = {"samples": 32, "elites": 4, "rounds": 2, "std": 1, "min_std": 0.3, "limit": None}
STEERING = SteeringConfig(blocks=3, hold=2, tolerance=0.4, cem=CEM)


class WhiteBoxer:
    """It finds the white boxer, and knows that the joystick moves him 4 pixels a step."""

    RIGHT, LEFT = (3, 6, 8, 11, 14, 16), (4, 7, 9, 12, 15, 17)
    DOWN, UP = (5, 8, 9, 13, 16, 17), (2, 6, 7, 10, 14, 15)

    def __init__(self, speed):
        self.speed = speed

    def encode(self, frames):
        white = frames[:, 36:175, :, 2] > 200
        places = white.sum(1) @ np.arange(160), white.sum(2) @ np.arange(139)
        return np.stack(places, 1) / white.sum((1, 2))[:, None]

    def rollout(self, frames, actions):
        pairs = (self.RIGHT, self.LEFT), (self.DOWN, self.UP)
        moves = np.stack([1.0 * np.isin(actions, a) - np.isin(actions, b) for a, b in pairs], 2)
        return self.encode(frames)[:, None] + self.speed * moves.cumsum(1)


@pytest.fixture(scope="module")
def goals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("steering")
    games = Games(known=["ALE/Boxing-v5", "ALE/Alien-v5"], other=[], unseen=[])
    write_play(folder / "play", folder / "truth", games, PLAY, 0)
    truth = Truth(SequenceStore(folder / "truth", "states"))
    write_goals(
        folder / "goals", SequenceStore(folder / "play", "episodes"), truth, PLAY, STEERING, 0
    )
    return SequenceStore(folder / "goals", "goals")


def test_a_right_model_reaches_goals_that_a_wrong_one_and_chance_miss(goals):
    def success(speed):
        arm = OwnArm.model_construct(system=f"{__name__}:WhiteBoxer", options={"speed": speed})
        model = new_model(arm, {"size": PLAY.size, "actions": 18})
        return steering_trials(model, goals, PLAY, STEERING, 2, torch.device("cpu"))

    right = success(4)
    assert right.game.tolist() == ["ALE/Boxing-v5"] * 6  # Alien's addresses are not known
    assert right.steering_success.mean() >= 0.5  # it knows nothing of the ropes or the opponent
    assert right.emulator_success.mean() == 1
    assert right.random_success.mean() < 0.25
    assert success(-4).steering_success.mean() == 0
