"""Planning in a Gymnasium environment or a user's task, and with a user's own parts."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete, MultiBinary
from helpers import ROOT

import worldloom
from worldloom.data.sources.video import video_frames
from worldloom.data.worlds.play import PlayConfig
from worldloom.planning.config import CemConfig, MppiConfig, TaskConfig
from worldloom.planning.solvers import Mppi, path_weights
from worldloom.planning.task import Moment, seed_of
from worldloom.planning.tasks import make_task, refusing

PLAY = PlayConfig(episodes=3, frames=6, steps_per_frame=2, size=48, moving_clips=0)


class Slider(gymnasium.Env):
    """A bar on a line, with the `fault` that a test asks for."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    observation_space = gymnasium.spaces.Dict(a=Box(-9, 9, (1,)), place=Box(-9, 9, (1,)))

    def __init__(self, render_mode=None, fault=""):
        self.render_mode = render_mode
        self.fault = fault
        self.action_space = MultiBinary(2) if fault == "space" else Discrete(3, start=-1)

    def _seen(self):
        return {"a": np.ones(1, "f4"), "place": np.array([self.place], "f4")}

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(0.3, 0.7)
        return self._seen(), {}

    def step(self, action):
        self.place += 0.01 * action + (self.fault == "random") * np.random.normal(0, 0.01)
        return self._seen(), 0, self.fault == "ends", False, {}

    def render(self):
        frame = np.zeros((8, 100, 3), np.uint8)
        frame[:, int(100 * self.place)] = 255 * (self.fault != "blank")
        return None if self.fault == "no picture" else frame


class Leftward:
    def __call__(self, observation):
        assert set(observation) == {"a", "place"}
        return -1


gymnasium.register("Slider-v0", Slider, max_episode_steps=3)


def slider(fault="", **keys):
    keys = {"success": {"tolerance": 0.02, "key": "place"}, "options": {"fault": fault}} | keys
    return TaskConfig(task="Slider-v0", **keys)


@pytest.mark.parametrize(
    "config",
    [
        slider(),
        TaskConfig(task="Pendulum-v1", success={"tolerance": 0.1, "values": [0, 1]}, proprio=[2]),
        TaskConfig(task="my_task:MyTask", options={"speed": 0.05}),
    ],
)
def test_collected_play_is_seeded_and_any_moment_of_it_is_restored(tmp_path, monkeypatch, config):
    monkeypatch.syspath_prepend(ROOT / "examples")
    task = make_task(config)
    task.check(PLAY)
    for name in "ab":
        task.collect(tmp_path / name, PLAY, 0)
    videos = sorted((tmp_path / "a/play").glob("*.mp4"))
    assert len(videos) == 3
    states, actions = (np.load(videos[0].with_suffix(f".{p}.npy")) for p in ("states", "actions"))
    assert np.array_equal(states, np.load(tmp_path / f"b/play/{videos[0].stem}.states.npy"))
    assert len(states) == 6  # past the environment's own time limit
    steps = actions[:4].reshape(8, -1)
    env = task.env((48, 48))
    env.restore(Moment(seed_of(videos[0].stem), steps, states[4]))
    assert np.abs(env.render().astype(int) - list(video_frames(videos[0]))[4]).mean() < 2
    with pytest.raises(worldloom.WorldloomError, match="does not replay alike"):
        env.restore(Moment(seed_of(videos[0].stem) + 1, steps, states[4]))


def test_success_and_proprioception_are_the_named_values():
    task = make_task(slider(proprio=[1]))
    states = np.array([[0.5, 7], [0.51, 0], [0.53, 1]])
    assert task.successes(states, np.array([0.5, 1]))["strict"].tolist() == [True, True, False]
    assert task.proprio(states).tolist() == [[7], [0], [1]]


def test_a_users_policy_collects_the_play(tmp_path):
    play = PLAY.model_copy(update={"policy": f"{__name__}:Leftward"})
    make_task(slider()).collect(tmp_path, play, 0)
    states = np.load(next(tmp_path.glob("play/*.states.npy")))
    assert np.diff(states[:, 0]) == pytest.approx([-0.02] * 5, abs=1e-6)
    with pytest.raises(worldloom.WorldloomError, match="ended before 6 frames"):
        make_task(slider("ends")).collect(tmp_path, PLAY, 0)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (slider("random"), "does not replay alike"),
        (slider("no picture"), "cannot render: it gives a NoneType"),
        (slider("blank"), "cannot render: its picture stays the same"),
        (slider("space"), "takes a Box or a Discrete"),
        (slider(success=None), "needs plan.success"),
        (slider(success={"tolerance": 1, "key": "b"}), "has no observation b"),
        (slider(success={"tolerance": 1, "values": [2]}), "has 2 values"),
        (TaskConfig(task="Nowhere-v0", success={"tolerance": 1}), "Nowhere"),
        (TaskConfig(task=f"{__name__}:Leftward"), "has no method reset"),
    ],
)
def test_an_environment_that_cannot_be_planned_in_is_refused(config, cause):
    with pytest.raises(worldloom.WorldloomError, match=f"plan.task .*{cause}"), refusing(config):
        make_task(config).check(PLAY)


def test_mppis_weights_by_hand_and_its_optimum():
    weights = path_weights(torch.tensor([[5.0, 7, 11]]), 0.5)[0]
    assert (weights / weights[0]).tolist() == pytest.approx(np.exp([0, -2, -6]))
    search = CemConfig(samples=64, elites=2, rounds=15, std=2, min_std=0.01, limit=3)
    targets = torch.tensor([[1.0, -2.0], [0.5, 9.0]])
    plans, _ = Mppi(search, MppiConfig()).solve(
        lambda plans, active: (plans - targets[active, None]).square().sum(2),
        torch.zeros(2, 2),
        torch.Generator().manual_seed(0),
    )
    torch.testing.assert_close(plans, targets.clamp(max=3), atol=0.05, rtol=0)


class Brightness:
    """A frame's one slot is its grey level."""

    def __init__(self, framewise):
        self.framewise = framewise
        self.frames = 0

    def encode(self, frames):
        self.frames += len(frames)
        return frames.mean((1, 2, 3))[:, None, None]


def steered(space, effect, encoder=None, **options):
    """The grey level after 12 steps from 100 towards 112, under a model that knows the `effect`."""

    def model(slots, proprio, actions):
        change = actions[:, -1].unflatten(1, (2, -1)).sum(1) @ torch.tensor(effect)
        return slots[:, -1:] + change[:, None, None, None], proprio[:, -1:]

    def frame(level):
        return np.full((4, 4, 3), round(level), np.uint8)

    planner = worldloom.Planner(
        model, encoder or Brightness(True), frame(112), action_space=space, history=2, frameskip=2,
        horizon=6, **options,
    )  # fmt: skip
    level = 100.0
    for _ in range(12):
        action = planner.act(frame(level))
        assert space.contains(action)
        level += gymnasium.spaces.flatten(space, action) @ effect
    return level


@pytest.mark.parametrize("solver", ["cem", "mppi"])
@pytest.mark.parametrize(
    ("space", "effect"), [(Box(0.5, 4, (1,)), [1.0]), (Discrete(3, start=5), [-1.0, 0, 3])]
)
def test_the_planner_takes_any_model_in_a_box_or_discrete_space(space, effect, solver):
    assert steered(space, effect, solver=solver) == pytest.approx(112, abs=2)


def test_a_framewise_encoder_sees_each_frame_once():
    encoders = [Brightness(framewise) for framewise in (True, False)]
    levels = [steered(Box(-3, 3, (1,)), [1.0], encoder) for encoder in encoders]
    assert levels[0] == levels[1]
    assert [encoder.frames for encoder in encoders] == [1 + 6, 3 * 6]


def test_a_cost_or_a_solver_can_be_passed_in():
    class Hardest:
        def solve(self, objective, start, generator):
            return start + 45, torch.zeros(len(start))

    def ten_under(slots, proprio, goals):
        return (slots[:, -1] - goals + 10).square().mean((1, 2))

    space = Box(-3, 3, (1,))
    assert steered(space, [1.0], cost=ten_under) == pytest.approx(102, abs=2)
    assert steered(space, [1.0], solver=Hardest()) == 136
