"""Each environment's action space, time limit and observations are honoured."""

import os
import subprocess
import sys
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, Sequence, Text, Tuple
from gymnasium.wrappers import TimeLimit

import worldloom
from worldloom.data.store.controls import Controls, action_in
from worldloom.data.store.sequences import SequenceStore, write_sequences
from worldloom.data.worlds.play import PlayConfig
from worldloom.planning.config import PlannerConfig, TaskConfig
from worldloom.planning.controller import RecedingHorizon, plans_at_once
from worldloom.planning.goals import GoalsConfig, floor_policy, read_goals, write_goals
from worldloom.planning.tasks import make_task, refusing

INF = np.inf
LARGEST = np.finfo(np.float32).max
PLAY = PlayConfig(episodes=3, frames=40, steps_per_frame=2, size=32, moving_clips=0, hold=2)
PLANNER = PlannerConfig(
    horizon=1, execute=1, shrink_horizon=False, hold_actions=True, path_weight=0, proprio_weight=0,
    cem={"samples": 3, "elites": 2, "rounds": 1, "std": 1, "min_std": 0, "limit": 45},
)  # fmt: skip


class Tally(gymnasium.Env):
    """It observes the sum of its actions, and takes only those of its space."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, space, ends, others, render_mode):
        self.action_space = space
        self.ends = ends
        self.others = others
        total = Box(-INF, INF, (np.size(space.sample()),))
        self.observation_space = Dict(total=total, **{k: v[0] for k, v in others.items()})

    def _seen(self):
        return {"total": self.total} | {key: part[1] for key, part in self.others.items()}

    def reset(self, seed=None, options=None):
        self.seed, self.steps = seed, 0
        self.total = np.zeros(self.observation_space["total"].shape)
        return self._seen(), {}

    def step(self, action):
        assert action in self.action_space
        self.total, self.steps = self.total + np.ravel(action), self.steps + 1
        return self._seen(), 0, *self.ends(self), {}

    def render(self):
        return np.full((32, 32, 3), self.steps % 256, np.uint8)


@pytest.fixture
def tally(monkeypatch):
    """Makes a task. `ends` gives `terminated` and `truncated`; `others` has spaces and values."""

    def make(
        space=None, ends=lambda env: (False, False), wrap=lambda env: env, others=None, key="total",
        **keys,
    ):  # fmt: skip
        def entry(render_mode):
            return wrap(Tally(space or Box(-1, 1, (1,)), ends, others or {}, render_mode))

        spec = gymnasium.envs.registration.EnvSpec("Tally-v0", entry, max_episode_steps=3)
        monkeypatch.setitem(gymnasium.registry, spec.id, spec)
        config = TaskConfig(task=spec.id, success={"tolerance": 1e-6, "key": key}, **keys)
        with refusing(config):
            return make_task(config)

    return make


def played(task, folder, config=PLAY):
    """The truth of collected play, all of it for testing."""
    task.collect(folder, config, 0)
    with write_sequences(folder / "truth", "states") as writer:
        writer.details["steps_per_frame"] = config.steps_per_frame
        for video in sorted(folder.glob("play/*.mp4")):
            parts = {p: np.load(video.with_suffix(f".{p}.npy")) for p in ("states", "actions")}
            writer.add({"name": video.stem, "split": "test"}, **parts)
    return SequenceStore(folder / "truth", "states")


def steps_of(truth, task):
    actions = np.concatenate(list(truth.read_many(truth.names(), "actions")))
    return actions.reshape(-1, task.controls.action_dim)


def planned(controls, numbers):
    """The actions (n, A) of plans in which every number is one of these."""
    planner = RecedingHorizon(PLANNER, controls, 1, 1, 1, torch.device("cpu"), 0)
    plans = torch.tensor(numbers).float()[:, None, None].expand(-1, 1, controls.action_dim)
    return planner._blocks(plans).numpy()


def box(low, high, dtype=np.float32):
    return Box(np.array(low, dtype), np.array(high, dtype), dtype=dtype)


@pytest.mark.parametrize(
    ("space", "low", "high"),
    [
        (Box(-INF, INF, (2,)), [-1, -1], [1, 1]),
        (Box(-LARGEST, LARGEST, (1,)), [-1], [1]),
        (
            box([0, -5, 10, -INF, -INF], [INF, INF, INF, 0, 3]),
            [0, -5, 10, -1, -3],
            [1, 5, 11, 0, 3],
        ),
        (box([2, -INF, 0], [7, INF, 0]), [2, -1, 0], [7, 1, 0]),
        (box([[0, 1], [2, 3]], [[1, 3], [5, 7]]), [0, 1, 2, 3], [1, 3, 5, 7]),
        (Box(-0.1, 0.3, (), np.float64), [-0.1], [0.3]),  # neither is a 32-bit number
        (Box(-1, 1, (2,), np.float16), [-1, -1], [1, 1]),
        (Box(-1, 1, (2,), np.int64), [-1, -1], [1, 1]),
        (Box(-INF, INF, (1,), np.int16), [-1], [1]),
        (Box(0, 255, (1,), np.uint8), [0], [255]),
        (Box(0, 1, (2,), np.bool_), [0, 0], [1, 1]),
    ],
)
def test_play_and_plans_span_one_range_and_actions_are_stored_as_taken(
    tally, tmp_path, space, low, high
):
    task = tally(space)
    truth = played(task, tmp_path)
    actions = steps_of(truth, task)
    plans = planned(task.controls_after(actions), [-45, 45])
    np.testing.assert_allclose([actions.min(0), actions.max(0)], [low, high], atol=1e-6)
    np.testing.assert_allclose(plans, [low, high], atol=1e-6)
    for plan in plans:
        assert task.controls.action(plan) in space
    states = truth.sequence(truth.names()[0], "states")[:]
    np.testing.assert_allclose(states[-1], actions[:78].astype(float).sum(0), atol=1e-5, rtol=1e-6)


def test_each_whole_number_has_an_equal_share_of_the_plans():
    controls = Controls.of(Box(-1, 1, (1,), np.int8), 1)
    assert planned(controls, [-45, -16, -14, 14, 16, 45]).ravel().tolist() == [-1, -1, 0, 0, 1, 1]
    assert action_in(Box(0, 9, (3,), np.uint8), np.array([0.99, -2, 300])).tolist() == [1, 0, 9]


class Strong:
    def __call__(self, observation):
        return [20, -3] if observation["total"][0] < 50 else [-8, 9]


def test_a_policy_is_held_to_the_bounds_and_sets_the_range_where_there_are_none(tally, tmp_path):
    task = tally(box([-INF, 0], [INF, 4]))
    strong = PLAY.model_copy(update={"policy": f"{__name__}:Strong"})
    actions = steps_of(played(task, tmp_path, strong), task)
    assert np.unique(actions, axis=0).tolist() == [[-8, 4], [20, 0]]
    assert planned(task.controls_after(actions), [-45, 45]).tolist() == [[-8, 0], [20, 4]]


class Below:
    def __call__(self, observation):
        return -1


def test_a_policys_choice_outside_a_discrete_space_is_refused(tally, tmp_path):
    below = PLAY.model_copy(update={"policy": f"{__name__}:Below"})
    with pytest.raises(worldloom.WorldloomError, match=r"gives -1, which is not an action of Disc"):
        tally(Discrete(3)).collect(tmp_path, below, 0)


def test_an_earlier_checkpoint_of_an_unbounded_box_plans_within_its_play():
    saved = {"action_dim": 1, "proprio_dim": 1, "discrete": False, "bounds": None, "arena": None}
    assert planned(Controls(**saved), [-45, 9, 45]).ravel() == pytest.approx([-1, 0.2, 1])
    assert planned(Controls(**saved | {"arena": 512}), [-45, 9]).ravel().tolist() == [-45, 9]


@pytest.mark.parametrize(
    ("space", "idle"),
    [(Discrete(3, start=-1), 0), (Discrete(3, start=5), 5), (Discrete(2, start=-4), -3),
     (Box(2, INF, (1,)), 2)],
)  # fmt: skip
def test_no_action_is_the_one_nearest_to_0(space, idle):
    controls = Controls.of(space, 1)
    store = SimpleNamespace(names=lambda split: [], read_many=lambda *_: [np.ones((1, 6))])
    stored = floor_policy("no_action", controls, store, 0)([None])[0, 0]
    assert action_in(space, stored) == controls.action(stored) == idle


def falls(env):
    return abs(env.total[0]) > 4


@pytest.mark.parametrize(
    ("keys", "last_start"),
    [
        ({}, 70),  # the id's own limit of 3 is taken off, and a goal is 8 steps ahead
        ({"ends": lambda env: (False, env.steps == 60)}, 30),
        ({"ends": lambda env: (env.steps == 61, False)}, 30),
        ({"ends": lambda env: (False, env.steps == 90)}, 60),  # later than any play ends
        ({"wrap": lambda env: TimeLimit(env, 50)}, 20),
        ({"options": {"max_episode_steps": 40}}, 10),
    ],
)
def test_every_start_leaves_the_whole_budget_and_none_that_does_is_lost(
    tally, tmp_path, keys, last_start
):
    task = tally(**keys)
    config = GoalsConfig(count=999, steps_ahead=8)
    write_goals(task, played(task, tmp_path), tmp_path / "goals", config, 30, 0)
    goals = read_goals(tmp_path / "goals")[0]
    assert goals.groupby("episode").start_step.max().tolist() == [last_start] * 3


def test_a_time_limit_may_differ_by_seed_or_hide_behind_falls(tally, tmp_path):
    task = tally(ends=lambda env: (False, env.steps == 40 + env.seed % 30))
    truth = played(task, tmp_path / "a")
    assert task.time_limits(truth, truth.names(), 30) == {
        name: 40 + int(name) % 30 for name in truth.names()
    }
    more = PLAY.model_copy(update={"episodes": 8})
    task = tally(ends=lambda env: (falls(env), env.steps == 50))
    truth = played(task, tmp_path / "b", more)
    assert task.time_limits(truth, truth.names(), 30) == dict.fromkeys(truth.names(), 50)


@pytest.mark.parametrize("ends", [lambda env: (falls(env), False), lambda env: (False, falls(env))])
def test_an_end_that_the_actions_bring_about_is_no_time_limit(tally, tmp_path, ends):
    task = tally(ends=ends)
    truth = played(task, tmp_path)
    assert task.time_limits(truth, truth.names(), 500) == {}


def test_a_budget_over_the_time_limit_is_refused(tally, tmp_path):
    task = tally(ends=lambda env: (False, env.steps == 40))
    config = GoalsConfig(count=5, steps_ahead=8)
    with pytest.raises(worldloom.WorldloomError, match=r"budget is 41 steps, but .* after 40"):
        write_goals(task, played(task, tmp_path), tmp_path / "goals", config, 41, 0)


OTHERS = {
    "camera": (Box(0, 255, (96, 96, 3), np.uint8), np.zeros((96, 96, 3), np.uint8)),
    "facing": (Discrete(3), 2),
    "label": (Text(20), "go to the door!"),
    "mission": (gymnasium.Space(), "go"),  # as MiniGrid's, a space of its own
    "nested": (Tuple([Sequence(Discrete(2)), Dict(speed=Box(0, 9, (1,)))]), ((), {"speed": [7]})),
}


def test_the_state_leaves_out_what_is_no_small_array_of_numbers(tally):
    task = tally(others=OTHERS, proprio=[4])
    task.check(PLAY)
    task.own.reset(0)
    assert task.own.state().tolist() == [0, 0, 0, 1, 7]
    assert task.judged == [0]
    assert tally(others={"mission": OTHERS["mission"]}, key=None).state_dim == 1


@pytest.mark.parametrize(("key", "count"), [("mission", 0), ("camera", 27648), (None, 27653)])
def test_success_on_what_is_no_state_is_refused_with_the_keys_to_choose_from(tally, key, count):
    with pytest.raises(worldloom.WorldloomError, match=f"has {count} numbers .* one of .*facing"):
        tally(others=OTHERS, key=key)


def test_an_atari_task_shows_sprites_that_are_drawn_on_alternate_frames():
    config = TaskConfig(task="Asteroids-v4", options={"obs_type": "ram"}, success={"tolerance": 1})
    game = make_task(config).own
    for steps in range(1, 5):
        game.reset(0)
        for _ in range(steps):
            game.step(0)
        field = game.render()[18:200]
        ship = (field == (240, 128, 128)).all(-1)
        assert ship.any()
        assert (field.any(-1) & ~ship).sum() > 150


def test_a_gpus_batch_of_plans_stays_within_what_attention_takes():
    def predictor(widest=128, **config):
        return SimpleNamespace(config=SimpleNamespace(**config), widest=widest)

    slots = torch.empty(1, 3, 4, 8, device="meta")
    ours = {"transformer": SimpleNamespace(heads=4)}
    assert plans_at_once(predictor(**ours), slots) == 16_383
    assert plans_at_once(predictor(), slots) == 1_023
    assert plans_at_once(predictor(2**14, **ours), slots) == 21 * 128  # memory is the limit
    assert plans_at_once(predictor(**ours), torch.empty(1, 3, 4, 8)) == 2_730


def test_drawing_with_pygame_prints_nothing_without_a_screen():
    code = (
        "from worldloom.planning.tasks import TaskConfig, make_task;"
        "task = make_task(TaskConfig(task='MountainCar-v0', success={'tolerance': 1}));"
        "assert task.own.render().std() > 0"
    )
    hidden = ("SDL_", "XDG_", "PYGAME_", "DISPLAY", "WAYLAND_")
    env = {key: value for key, value in os.environ.items() if not key.startswith(hidden)}
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
