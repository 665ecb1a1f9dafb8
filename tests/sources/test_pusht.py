"""Each layout gives the same episodes. Frame t is grey level 10 t, and action t is (t, -2 t)."""

import os
import pickle

import h5py
import hdf5plugin
import numpy as np
import pytest
import torch
import zarr
from helpers import frame_numbers, numbered_video

import worldloom
from worldloom.data.sources.ingest import ingest
from worldloom.data.sources.layouts import read_source
from worldloom.data.store.controls import pusher_velocities
from worldloom.pipeline.errors import WorldloomError

LENGTHS = [12, 7]
TIMES = np.concatenate([np.arange(length) for length in LENGTHS])
IMAGES = np.tile(10 * TIMES[:, None, None, None], (1, 8, 8, 3))
ACTIONS = TIMES[:, None] * [1.0, -2.0]
VELOCITIES = np.concatenate([pusher_velocities(part) for part in np.split(ACTIONS, [12])])
STATES = np.c_[100 + TIMES[:, None] * [1, 2, 3, 4, 0.1], VELOCITIES]


def diffusion_policy(folder):
    group = zarr.open_group(folder / "pusht/replay.zarr", mode="w", zarr_format=2)
    for name, values in {
        "img": IMAGES,
        "state": STATES[:, :5],
        "action": ACTIONS + STATES[:, :2],
    }.items():
        group.create_array(f"data/{name}", data=values.astype("f4"), chunks=(5, *values.shape[1:]))
    group.create_array("meta/episode_ends", data=np.cumsum(LENGTHS))


def dino_wm(folder):
    for number, length in enumerate(LENGTHS):
        numbered_video(folder / f"train/obses/episode_{number:03d}.mp4", length)
    for name, values in {
        "states": STATES[:, :5],
        "velocities": VELOCITIES,
        "rel_actions": ACTIONS,
    }.items():
        padded = torch.nn.utils.rnn.pad_sequence(
            torch.tensor(values).split(LENGTHS), batch_first=True
        )
        torch.save(padded, folder / f"train/{name}.pth")
    (folder / "train/seq_lengths.pkl").write_bytes(pickle.dumps(list(np.array(LENGTHS))))


def stable_worldmodel(folder):
    with h5py.File(folder / "pusht.h5", "w") as file:
        file.create_dataset("pixels", data=IMAGES.astype("u1"), **hdf5plugin.Blosc())
        file["action"], file["state"] = ACTIONS / 100, STATES
        file["ep_len"], file["ep_offset"] = LENGTHS, [0, 12]
        file["action"][11] = np.nan


@pytest.mark.parametrize("write", [diffusion_policy, dino_wm, stable_worldmodel])
def test_frame_t_meets_action_t_in_one_convention(tmp_path, write):
    (tmp_path / "in").mkdir()
    write(tmp_path / "in")
    recordings = read_source(tmp_path / "in")
    ingest(recordings, tmp_path / "out")
    first, second = worldloom.open_episodes(tmp_path / "out")
    assert [frame_numbers(e.frames) for e in (first, second)] == [list(range(n)) for n in LENGTHS]
    np.testing.assert_allclose(second.actions, ACTIONS[12:], atol=1e-4)
    np.testing.assert_allclose(recordings[second.name].states.read(), STATES[12:], atol=1e-3)


def test_a_missing_chunk_is_named(tmp_path):
    diffusion_policy(tmp_path)
    (tmp_path / "pusht/replay.zarr/data/img/2.0.0.0").unlink()
    with pytest.raises(WorldloomError, match=r"img/2\.0\.0\.0: this chunk is missing"):
        read_source(tmp_path)


@pytest.mark.parametrize("name", ["seq_lengths.pkl", "states.pth"])
def test_a_data_file_cannot_run_code(tmp_path, name):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    dino_wm(tmp_path)
    (tmp_path / "train" / name).write_bytes(pickle.dumps(Trap(), 2))
    with pytest.raises(WorldloomError, match=name):
        read_source(tmp_path)
    assert not (tmp_path / "sprung").exists()


def test_the_real_demonstrations_have_dino_wms_statistics(samples):
    recordings = read_source(samples / "pusht").values()
    actions = np.concatenate([found.actions.read() for found in recordings])
    velocities = np.concatenate([found.states.read()[:, 5:] for found in recordings])
    assert (len(recordings), len(actions)) == (206, 25650)
    assert actions.std(0) / 100 == pytest.approx([0.2019, 0.2002], abs=1e-4)
    assert velocities.std(0) == pytest.approx([74.8456, 74.1401], rel=0.01)
