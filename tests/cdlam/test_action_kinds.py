"""Each column of a robot's actions has a kind, which decides what its command is."""

import json
import math
import re

import h5py
import numpy as np
import pytest
from helpers import encoded_video, numbered_video
from lerobot_sets import v2
from ruamel.yaml import YAML
from scipy.spatial.transform import Rotation

from worldloom import WorldloomError
from worldloom.data.inspection import inspect, sheet_path
from worldloom.data.sources.actions.columns import ActionColumns
from worldloom.data.sources.actions.kinds import commands_from, delayed, wrapped
from worldloom.data.sources.ingest import ingest
from worldloom.data.sources.layouts import read_source
from worldloom.data.sources.recordings import ReadOptions
from worldloom.data.store.sequences import Joined, SequenceStore, write_sequences
from worldloom.evaluation.latent_actions.rollouts import write_rollouts
from worldloom.pipeline.params import validate
from worldloom.recipes.cdlam.commands import ActionsConfig
from worldloom.recipes.cdlam.corpus import gather

T = np.arange(80)
REACH = 0.5 + 0.1 * np.sin(T / 9)  # a position
MOVE = 0.02 * np.sin(T / 4)
JITTER = 0.01 * np.random.default_rng(0).normal(size=(80, 3))
GRIP = (T // 25 % 2).astype(float)
ANGLE = 2.5 + 0.1 * T  # passes π and 2π
AXIS = np.array([2, -1, 2]) / 3
TURNING = Rotation.from_rotvec(ANGLE[:, None] * AXIS)
XYZW = TURNING.as_quat(canonical=True)


def read(*columns, names=(), base="absolute", given=None):
    rows = np.column_stack(columns).astype(np.float32)
    return ActionColumns([rows], names, base, given), rows


@pytest.mark.parametrize("stride", [1, 3])
@pytest.mark.parametrize(
    ("values", "names", "kind", "step"),
    [
        (wrapped(ANGLE, math.tau), "", "angle", [0.1]),
        (ANGLE % math.tau, "", "angle", [0.1]),
        (wrapped(5.0 * T, 360), "", "degrees", [5]),
        ((-7.0 * T) % 360, "", "degrees", [-7]),
        (np.pi * (-1.0) ** (T // 7), "", "angle", [0]),
        (0.01 * T, "yaw", "angle", [0.01]),
        (XYZW, "", "quaternion", [*0.1 * AXIS, 0]),
        (XYZW * (-1) ** T[:, None], "", "quaternion", [*0.1 * AXIS, 0]),
        (np.roll(XYZW, 1, 1), "qw qx qy qz", "quaternion_wxyz", [0, *0.1 * AXIS]),
        (TURNING.as_rotvec(), "", "rotation_vector", 0.1 * AXIS),
    ],
)
def test_a_steady_turn_is_one_command_however_it_is_written(values, names, kind, step, stride):
    found, rows = read(REACH, values, GRIP, names=["x", *names.split(), "7"])
    assert (found.kinds, found.doubts) == (("position", *[kind] * len(step), "state_change"), [])
    commands = commands_from(rows, found.kinds, stride)
    assert len(commands) == 79 // stride
    np.testing.assert_allclose(commands[:, 1:-1] - stride * np.array(step), 0, atol=1e-4)


def test_a_quaternion_of_unknown_order_turns_as_far():
    found, rows = read(np.roll(XYZW, 1, 1).round(3))
    sizes = np.linalg.norm(commands_from(rows, found.kinds), axis=1)
    np.testing.assert_allclose(sizes, 0.1, atol=5e-3)


@pytest.mark.parametrize("grip", [GRIP, 2 * GRIP - 1, 100 * GRIP, np.ones(80)])
def test_a_gripper_beside_moves_is_not_summed(grip):
    found, rows = read(JITTER, grip, base="relative")  # four columns that are about 1 long
    assert (found.kinds, found.doubts) == (("relative",) * 3 + ("state",), [])
    commands = commands_from(rows, found.kinds, 3)
    np.testing.assert_allclose(commands[8], [*JITTER[24:27].sum(0), grip[26]], atol=1e-6)


def test_relative_turns_are_summed_as_rotations():
    leaping = np.where(T % 20 == 4, 0.1 - math.tau, 0.1)
    quaternions = np.tile([math.cos(0.05), 0, 0, math.sin(0.05)], (80, 1)) * (-1) ** T[:, None]
    found, rows = read(MOVE, leaping, quaternions, base="relative")
    assert not found.doubts
    commands = commands_from(rows, found.kinds, 2)
    np.testing.assert_allclose(commands[:, 1:] - [0.2, 0, 0, 0, 0.2], 0, atol=1e-5)


def test_ordinary_columns_are_left_as_they_are():
    hand = 6 * GRIP - 3  # it leaps by nearly a whole turn
    sweep = 4 * np.sin(T / 12)
    found, rows = read(REACH, sweep, hand, 1e-3 * JITTER, np.zeros(80), np.eye(4)[T // 20])
    assert not found.doubts
    np.testing.assert_array_equal(commands_from(rows, found.kinds), np.diff(rows, axis=0))
    matrices = Rotation.from_rotvec(np.sin(T[:, None] / [9, 7, 11]) * [0.1, 0.5, 0.1]).as_matrix()
    assert set(read(0.2 * REACH, matrices[..., 0], matrices[..., 1])[0].kinds) == {"position"}
    assert not read(150 * JITTER, base="relative")[0].doubts
    keys = np.sign(np.sin(T[:, None] / [5, 7]))
    assert read(keys, base="relative")[0].kinds == ("relative", "relative")


def test_a_delay_holds_each_state():
    commands = np.array([[1, 1], [2, 1], [3, 0]])
    assert delayed(commands, 1, ["relative", "state"]).tolist() == [[0, 1], [1, 1], [2, 1]]
    assert delayed(commands[::-1], -5, ["relative", "state"]).tolist() == [[0, 1]] * 3


def gathered(folder, rows, **params):
    with write_sequences(folder / "in", "episodes") as writer:
        writer.details["skipped"] = {}
        record = {"name": "x", "split": "train", "fps": 1, "caption": None, "segments": []}
        writer.add(record, frames=np.zeros((80, 2, 2, 3), np.uint8), actions=rows.astype("f4"))
    config = validate(ActionsConfig, {"source": None} | params)
    gather({"r": SequenceStore(folder / "in", "episodes")}, folder / "out", (2, 2), config)
    return SequenceStore(folder / "out", "episodes")


@pytest.mark.parametrize(
    ("columns", "params", "cause", "kinds"),
    [
        ((JITTER, GRIP), {}, "scatter about 0", "relative relative relative state"),
        ((MOVE * (T % 40 < 30), GRIP), {}, "scatter about 0", "relative state"),
        ((np.sin(T[:, None] / np.arange(4, 10)), GRIP), {}, "about 0", "relative " * 6 + "state"),
        ((np.sin(T / 9) ** 2,), {"kind": "relative"}, "one side of 0", "position"),
        ((REACH, ANGLE % math.tau), {"kind": "relative"}, "wraps around", "position angle"),
        ((MOVE, 5 * REACH), {"kind": "relative"}, "one side of 0", "position position"),
        ((MOVE, np.sin(T / 9) ** 2), {"kind": "relative"}, "opening", "relative state"),
        ((REACH, 150 * T % 4096), {}, "wrap every 4096", "position angle_4096"),
        ((REACH, 9 * T % 360), {"columns": {"angle": [1]}}, "in degrees", "position degrees"),
        ((ANGLE % math.tau,), {"columns": {"position": [0]}}, "in radians", "angle"),
        ((MOVE, GRIP), {"kind": "relative", "columns": {"relative": [1]}}, "two levels",
         "relative state"),
        ((REACH, 2 * XYZW), {"columns": {"quaternion": [1, 2, 3, 4]}}, "length is 2",
         "position " * 5),
    ],
)  # fmt: skip
def test_values_that_contradict_their_kind_are_refused_with_params_that_work(
    tmp_path, columns, params, cause, kinds
):
    rows = np.column_stack(columns)
    params = {"kind": "absolute"} | params
    with pytest.raises(WorldloomError, match=cause) as refusal:
        gathered(tmp_path, rows, **params)
    likely, *_, insisting = map(YAML(typ="safe").load, re.findall("`(.*?)`", str(refusal.value)))
    assert gathered(tmp_path, rows, **params | likely).details["kinds"] == kinds.split()
    assert gathered(tmp_path, rows, **params | insisting).details["kinds"] != kinds.split()


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"angel": [0]}, "angel is no kind of action"),
        ({"angle": [0], "state": [0]}, "names column 0 twice"),
        ({"quaternion": [0, 1]}, "takes 4 columns"),
        ({"angle": [5]}, "names column 5, but the actions have 3"),
    ],
)
def test_a_mistake_in_the_columns_is_named(tmp_path, columns, cause):
    with pytest.raises(WorldloomError, match=cause):
        gathered(tmp_path, JITTER, kind="relative", columns=columns)


def test_conditions_scale_moves_and_not_grippers(tmp_path):
    rows = np.column_stack([np.where(T % 2, 2, -4), GRIP, GRIP])
    columns = {"relative": [0], "state": [1], "state_change": [2]}
    videos = gathered(tmp_path, rows, kind="relative", columns=columns)
    assert videos.sequence("r/x", "commands")[-1].tolist() == [0, 1, 0]
    with write_sequences(tmp_path / "clips", "clips") as writer:
        record = {"name": "r/x", "episode": "r/x", "rank": 0, "start": 49, "donor_stage3": "r/x"}
        writer.add(record, frames=np.zeros((3, 1, 1, 3)))

    class Echo:
        def rollout(self, first, commands, seed):
            return commands[:, :, None, None]

    clips = SequenceStore(tmp_path / "clips", "clips")
    drivers = {(3, None): (Echo(), "commands", np.asarray)}
    write_rollouts(drivers, Joined(videos), clips, tmp_path / "rollouts")
    rollouts = SequenceStore(tmp_path / "rollouts", "rollouts")
    for condition, commands in {
        "recorded": [[2, 1, -1], [-4, 0, 0]],
        "halved": [[1, 1, -1], [-2, 0, 0]],
        "doubled": [[4, 1, -1], [-8, 0, 0]],
        "zero": [[0, 1, 0], [0, 1, 0]],
    }.items():
        assert rollouts.sequence("r/x", condition)[1:, 0, 0].tolist() == commands


@pytest.mark.parametrize(
    ("names", "modality", "kinds"),
    [
        (None, {}, ["position", "position"]),
        (["delta_x", "gripper"], {}, ["relative", "state"]),
        ({"motors": ["elbow.pos", "gripper.pos"]}, {}, ["position", "state_change"]),
        ({"x.vel": 1, "wrist_roll.pos": 0}, {}, ["degrees", "relative"]),
        (None, {"base": {"start": 1, "end": 2, "absolute": False}}, ["position", "relative"]),
    ],
)
def test_lerobots_names_and_camera_reach_the_gathered_videos(tmp_path, names, modality, kinds):
    v2(source := tmp_path / "in", images=True)
    info = json.loads((source / "meta/info.json").read_text())
    info["features"]["action"] = {"dtype": "float32", "names": names}
    (source / "meta/info.json").write_text(json.dumps(info))
    (source / "meta/modality.json").write_text(json.dumps({"action": modality}))
    ingest(read_source(source, ReadOptions(camera="wrist")), tmp_path / "store", max_fps=5)
    stores = {"r": SequenceStore(tmp_path / "store", "episodes")}
    gather(stores, tmp_path / "out", (2, 2), ActionsConfig(source=None, kind="absolute"))
    videos = SequenceStore(tmp_path / "out", "episodes")
    assert (videos.details["kinds"], videos.details["cameras"]) == (kinds, {"r": ["images.wrist"]})
    # The actions are (t, -t), and the second step takes in t = 2 and t = 3.
    sizes = {"relative": 5, "state": 3}
    expected = [sizes.get(kinds[0], 2), -sizes.get(kinds[1], 2)]
    assert videos.sequence("r/episode_000000", "commands")[1].tolist() == expected


def test_a_move_beside_a_variable_rate_video_is_made_once(tmp_path):
    encoded_video(tmp_path / "in/a.mp4", range(5), "libx264", ticks=[0, 1, 2, 5, 6])
    np.save(tmp_path / "in/a.actions.npy", np.arange(1, 6)[:, None].repeat(3, 1))
    ingest(read_source(tmp_path / "in"), tmp_path / "store")
    columns = {"relative": [0], "position": [1], "state": [2]}
    config = ActionsConfig(source=None, kind="absolute", columns=columns)
    gather({"r": SequenceStore(tmp_path / "store", "episodes")}, tmp_path / "out", (2, 2), config)
    assert SequenceStore(tmp_path / "out", "episodes").sequence("r/a", "commands")[
        :
    ].T.tolist() == [
        [1, 2, 0, 0, 3, 4, 0],
        [1, 1, 0, 0, 1, 1, 0],
        [1, 2, 3, 3, 3, 4, 4],
    ]


def test_a_name_that_says_position_is_not_summed_in_silence():
    (doubt,) = read(MOVE, names=["elbow.pos"], base="relative")[0].doubts
    assert str(doubt) == "column 0 holds targets, by the name 'elbow.pos'"


@pytest.mark.parametrize(
    ("is_delta", "kinds"),
    [
        (True, ("relative",) * 6 + ("state",)),
        (False, ("position",) * 3 + ("rotation_vector",) * 3 + ("state_change",)),
    ],
)
def test_robomimics_controller_says_what_its_actions_are(tmp_path, is_delta, kinds):
    rows = np.column_stack([np.sin(T[:, None] / np.arange(5, 11)), 2 * GRIP - 1])
    controller = {"type": "OSC_POSE", "control_delta": is_delta}
    with h5py.File(tmp_path / "task.hdf5", "w") as file:
        file["data/demo_0/obs/agentview"] = np.zeros((80, 2, 2, 3), np.uint8)
        file["data/demo_0/actions"] = rows
        settings = {"env_kwargs": {"controller_configs": controller}}
        file["data"].attrs["env_args"] = json.dumps(settings)
    names = read_source(tmp_path / "task.hdf5")["demo_0"].actions.names()
    assert read(rows, names=names)[0].kinds == kinds


@pytest.mark.parametrize(
    ("sample", "kinds"),
    [
        ("lerobot-v2.0", {"position", "state_change"}),
        ("robot-panel", {"position"}),
        ("rlds-bridge", {"relative", "state"}),
    ],
)
def test_real_robots_are_read_by_default(samples, sample, kinds):
    actions = [found.actions for found in read_source(samples / sample).values()]
    found = ActionColumns([own.read() for own in actions], actions[0].names())
    assert (set(found.kinds), found.doubts) == (kinds, [])


def test_inspect_shows_kinds_and_names_blank_videos(tmp_path):
    for name, levels in {"black": [0] * 80, "frozen": [9] * 80, "late": [9] * 79 + [14]}.items():
        encoded_video(tmp_path / f"in/{name}.mp4", levels, "libx264")
        np.save(tmp_path / f"in/{name}.actions.npy", np.column_stack([JITTER[:, 0], GRIP]))
    printed = "\n".join(inspect(tmp_path / "in", ReadOptions(), tmp_path / "sheet.png"))
    assert re.search(r"kind: relative.*\n +0: .* relative\n +1: 0 to 1 +state\n", printed)
    assert re.findall(r"episode (\w+) is (all black|frozen)", printed) == [
        ("black", "all black"),
        ("frozen", "frozen"),
    ]
    assert "problems: 2" in printed


def test_a_sheet_replaces_no_file_but_an_earlier_sheet(tmp_path):
    source = tmp_path / "a.mp4"
    numbered_video(source, 4)
    np.save(tmp_path / "a.actions.npy", np.arange(4))
    inspect(source, ReadOptions(), tmp_path / "sheet.png")
    assert sheet_path(source, tmp_path / "sheet.png") == tmp_path / "sheet.png"
    for name, cause in ("a.mp4", "is the input"), ("a.actions.npy", "is no contact sheet"):
        with pytest.raises(WorldloomError, match=cause):
            sheet_path(source, tmp_path / name)
