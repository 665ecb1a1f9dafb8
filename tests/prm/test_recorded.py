"""Recorded play, in Minari's layouts and as videos."""

import json

import cv2
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.dataset
import pytest

from worldloom.data.sources.splits import SplitConfig
from worldloom.data.store.sequences import SequenceStore
from worldloom.data.store.video_files import write_video
from worldloom.data.worlds.games import Games, PlayConfig
from worldloom.pipeline.errors import WorldloomError
from worldloom.recipes.prm.recorded import write_recorded

CONFIG = PlayConfig(
    episodes={"train": 1, "validation": 1, "test": 1, "decoder": 1},
    min_frames=6, max_frames=6, max_lead_in=0, size=(8, 8), sticky_actions=0,
)  # fmt: skip
ACTIONS = np.array([0, 2, 1, 1, 0, 2, 2])
LEVELS = 15 * np.r_[0, ACTIONS.cumsum()]  # so that each frame shows the actions before it
FRAMES = np.broadcast_to(LEVELS[:, None, None, None], (8, 32, 32, 3)).astype(np.uint8)


def stored(source, unseen=()):
    out, truth = source.with_name("play"), source.with_name("truth")
    games = Games(known=["ALE/Pong-v5"], other=[], unseen=list(unseen))
    write_recorded(
        source, out, truth, games, CONFIG, SplitConfig(validation=0.2, test=0.2), "pyav", 0
    )
    return SequenceStore(out, "episodes"), SequenceStore(truth, "states")


def minari(folder, kind, jpeg, game="Maze-v0", shape=(32, 32, 3)):
    space = {"type": "Box", "dtype": "uint8", "shape": shape}
    metadata = {"observation_space": json.dumps(space), "env_spec": json.dumps({"id": game})}
    (data := folder / "data").mkdir(parents=True)
    (data / "metadata.json").write_text(json.dumps(metadata | {"data_format": kind}))
    frames = FRAMES if len(shape) == 3 else FRAMES[..., 0].copy()
    files = [cv2.imencode(".jpg", frame)[1].ravel() for frame in frames]
    for episode in range(4):
        if kind == "hdf5":
            with h5py.File(data / "main_data.hdf5", "a") as file:
                group = file.create_group(f"episode_{episode}")
                group["actions"], group["rewards"] = ACTIONS, np.zeros(7)
                if jpeg:
                    rows = group.create_dataset("observations", (8,), h5py.vlen_dtype(np.uint8))
                    for number, content in enumerate(files):
                        rows[number] = content
                else:
                    group["observations"] = frames
        else:
            plain = pa.FixedSizeListArray.from_arrays(frames.ravel(), frames[0].size)
            seen = list(map(bytes, files)) if jpeg else plain
            table = pa.table({"observations": seen, "actions": np.r_[ACTIONS, 0]})
            pyarrow.dataset.write_dataset(table, data / str(episode), format=kind)
            (data / f"{episode}/metadata.json").write_text("{}")
    return folder


@pytest.mark.parametrize("kind", ["hdf5", "arrow", "parquet"])
@pytest.mark.parametrize("jpeg", [False, True])
@pytest.mark.parametrize("shape", [(32, 32, 3), (32, 32)])
def test_minari_keeps_each_action_with_the_frame_that_it_was_taken_at(tmp_path, kind, jpeg, shape):
    play, truth = stored(minari(tmp_path / "set", kind, jpeg, shape=shape))
    assert {(r["game"], r["group"]) for r in play.records} == {("Maze-v0", "known")}
    assert sorted(r["split"] for r in play.records) == ["test", "train", "train", "validation"]
    assert (play.details["actions"], truth.records) == (3, [])
    for name in play.names():
        np.testing.assert_allclose(play.sequence(name, "frames")[:, 0, 0, 0], LEVELS, atol=2)
        assert play.sequence(name, "actions")[:-1].tolist() == ACTIONS.tolist()


def test_each_data_set_is_a_game_and_an_unseen_one_is_never_trained_on(tmp_path):
    for game in ("Maze-v0", "Cave-v0"):
        minari(tmp_path / "sets" / game[0], "hdf5", False, game)
    play, _ = stored(tmp_path / "sets", unseen=["Cave-v0"])
    assert {r["game"] for r in play.records if r["split"] == "train"} == {"Maze-v0"}
    assert {r["game"] for r in play.records if r["split"] == "decoder"} == {"Cave-v0"}


@pytest.mark.parametrize("damaged", ["metadata.json", "main_data.hdf5"])
def test_a_damaged_minari_set_is_named(tmp_path, damaged):
    file = minari(tmp_path / "set", "hdf5", False) / "data" / damaged
    file.write_bytes(file.read_bytes()[:40])
    with pytest.raises(WorldloomError, match="set/data"):
        stored(tmp_path / "set")


def videos(folder, actions):
    folder.mkdir()
    for number, length in enumerate((8, 8, 8, 3)):
        write_video(folder / f"{number}.mp4", FRAMES[:length], 10, crf=10)
        np.save(folder / f"{number}.actions.npy", actions[:length])
        np.save(folder / f"{number}.states.npy", LEVELS[:length])
    return folder


@pytest.mark.parametrize(
    "spelled", [lambda a: a, lambda a: a[:, None] * 1.0, lambda a: np.eye(3)[a]]
)
def test_videos_take_actions_as_numbers_or_one_hot_and_short_ones_are_left_out(tmp_path, spelled):
    play, truth = stored(videos(tmp_path / "maze", spelled(np.r_[ACTIONS, 0])))
    assert [record["game"] for record in play.records] == ["maze"] * 3
    name = play.names()[0]
    assert play.sequence(name, "actions")[:-1].tolist() == ACTIONS.tolist()
    assert truth.sequence(name, "states")[:, 0].tolist() == LEVELS.tolist()


@pytest.mark.parametrize("actions", [np.full(8, 0.5), np.full(8, -1), np.ones((8, 2))])
def test_actions_that_are_not_discrete_are_refused(tmp_path, actions):
    with pytest.raises(WorldloomError, match=r"actions\.npy: prm needs discrete actions"):
        stored(videos(tmp_path / "maze", actions))
    assert not (tmp_path / "play").exists()
