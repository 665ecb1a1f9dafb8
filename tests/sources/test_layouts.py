"""Folders of frames, RLDS and robomimic's HDF5. Frame t is grey level 10 t, with the action t."""

import json
import struct
import zlib

import cv2
import google_crc32c
import h5py
import numpy as np
import pytest
from helpers import frame_numbers, numbered_video

import worldloom
from worldloom.data.sources.ingest import ingest
from worldloom.data.sources.layouts import read_source
from worldloom.data.sources.recordings import ReadOptions
from worldloom.data.sources.splits import SplitConfig, split_recordings
from worldloom.pipeline.errors import WorldloomError


def ingested(source, out, skip_bad=False, **options):
    ingest(read_source(source, ReadOptions(**options)), out, skip_bad=skip_bad)
    return {episode.name: episode for episode in worldloom.open_episodes(out)}


def grey(numbers):
    return np.tile(10 * np.array(numbers, np.uint8)[:, None, None, None], (1, 8, 8, 3))


def write_frames(folder, count, suffix=".png"):
    folder.mkdir(parents=True)
    for number, frame in enumerate(grey(range(count))):
        cv2.imwrite(folder / f"frame_{number}{suffix}", frame)


def test_folders_of_frames_with_captions_and_actions(tmp_path, capsys):
    write_frames(tmp_path / "in/JPEGImages/cat.v2", 12, ".JPG")
    write_frames(tmp_path / "in/Annotations/cat.v2", 12)
    np.save(tmp_path / "in/JPEGImages/cat.v2.actions.npy", np.arange(12))
    (tmp_path / "in/captions.csv").write_text("video,caption\ncat.v2,jump")
    [(name, episode)] = ingested(tmp_path / "in", tmp_path / "out", source_fps=24).items()
    assert (name, episode.caption, episode.fps) == ("JPEGImages/cat.v2", "jump", 24)
    assert frame_numbers(episode.frames) == episode.actions[:, 0].tolist() == list(range(12))
    assert "passed over 12 .png file(s)" in capsys.readouterr().out
    assert list(ingested(tmp_path / "in/Annotations/cat.v2", tmp_path / "out")) == ["cat.v2"]
    assert "10 a second is assumed" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "missing between frame_2.jpg and frame_4.jpg"),
        (lambda path: path.write_bytes(path.read_bytes()[:-300]), "frame_3.jpg: .*truncated"),
        (lambda path: cv2.imwrite(path, np.zeros((4, 4))), "frame_3.jpg is 4x4"),
    ],
)
def test_a_missing_cut_or_odd_frame_is_named(tmp_path, damage, message):
    (tmp_path / "in").mkdir()
    for number, frame in enumerate(np.random.default_rng(0).integers(256, size=(6, 64, 64))):
        cv2.imwrite(tmp_path / f"in/frame_{number}.jpg", frame.astype(np.uint8))
    damage(tmp_path / "in/frame_3.jpg")
    with pytest.raises(WorldloomError, match=message):
        ingested(tmp_path / "in", tmp_path / "out")


def png(frame):
    return cv2.imencode(".png", frame)[1].tobytes()


def varint(value):
    value %= 2**64
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + varint(value >> 7)


def field(number, content):
    return varint(number << 3 | 2) + varint(len(content)) + content


def tf_record(features):
    def feature(values):
        if isinstance(values, list):
            return field(1, b"".join(field(1, value) for value in values))
        if values.dtype.kind == "f":
            return field(2, field(1, values.astype("<f4").tobytes()))
        return field(3, field(1, b"".join(map(varint, values.ravel().tolist()))))

    def checked(content):
        crc = google_crc32c.value(content)
        return content + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)

    entries = (field(1, k.encode()) + field(2, feature(v)) for k, v in features.items())
    example = field(1, b"".join(field(1, entry) for entry in entries))
    return checked(struct.pack("<Q", len(example))) + checked(example)


def write_rlds(root, episodes):
    def tensor(dtype, *shape, kind="tensor", **more):
        return {kind: {"dtype": dtype, "shape": {"dimensions": list(map(str, shape))}, **more}}

    def group(**features):
        return {"featuresDict": {"features": features}}

    steps = group(
        action=group(move=tensor("float64", 1, encoding="zlib"), grip=tensor("int64", 2)),
        observation=group(
            hand=tensor("uint8", 8, 8, 3),
            depth=tensor("uint8", 8, 8, 3, kind="image"),
            image=tensor("uint8", 8, 8, 3, kind="image"),
            natural_language_instruction=tensor("string"),
        ),
    )
    root.mkdir(parents=True)
    (root / "features.json").write_text(json.dumps(group(steps={"sequence": {"feature": steps}})))
    splits = [{"name": name, "shardLengths": [str(len(own))]} for name, own in episodes.items()]
    (root / "dataset_info.json").write_text(json.dumps({"splits": splits}))
    for split, own in episodes.items():
        records = [
            tf_record({
                "steps/action/move": [zlib.compress(np.float64(t).tobytes()) for t in times],
                "steps/action/grip": np.array([[-t, 1000 * t] for t in times]),
                "steps/observation/hand": grey(times[::-1]),
                "steps/observation/image": list(map(png, grey(times))),
                "steps/observation/natural_language_instruction": [b"lift"] * len(times),
            })
            for times in own
        ]  # fmt: skip
        (root / f"set-{split}.tfrecord-00000-of-00001").write_bytes(b"".join(records))


def test_rlds(tmp_path):
    write_rlds(tmp_path / "in/1.0.0", {"train": [range(3), range(20, 24)], "val": [range(5, 7)]})
    episodes = ingested(tmp_path / "in", tmp_path / "out", action_key="move,grip")
    assert list(episodes) == ["train/00000/0", "train/00000/1", "val/00000/0"]
    second = episodes["train/00000/1"]
    assert (frame_numbers(second.frames), second.caption) == ([20, 21, 22, 23], "lift")
    assert second.actions.tolist() == [[t, -t, 1000 * t] for t in range(20, 24)]
    hand = ingested(tmp_path / "in", tmp_path / "out", camera="hand")["train/00000/1"]
    assert (frame_numbers(hand.frames), hand.actions) == ([23, 22, 21, 20], None)
    assert [found.split for found in read_source(tmp_path / "in").values()] == [None, None, "test"]


def test_a_cut_or_changed_rlds_shard_is_named_and_costs_no_earlier_episode(tmp_path):
    write_rlds(tmp_path / "in", {"train": [range(3), range(3, 6)]})
    shard = tmp_path / "in/set-train.tfrecord-00000-of-00001"
    content = shard.read_bytes()
    first = 16 + int.from_bytes(content[:8], "little")
    for damaged in (content[:-1], content[:first], content[:-50] + b"?" + content[-49:]):
        shard.write_bytes(damaged)
        with pytest.raises(WorldloomError, match=f"{shard.name}: .*(truncated|damaged)"):
            ingested(tmp_path / "in", tmp_path / "out")
        assert list(ingested(tmp_path / "in", tmp_path / "out", True)) == ["train/00000/0"]


def test_the_real_rlds_sample_whose_splits_are_copies(samples, tmp_path):
    episodes = ingested(samples / "rlds-bridge", tmp_path / "out")
    first = episodes["train/00000/0"]
    assert (len(episodes), first.frames.shape, first.actions.shape) == (
        50,
        (10, 64, 64, 3),
        (10, 7),
    )
    assert first.caption == "put cup from counter or drying rack into sink"
    config = SplitConfig(validation=0.2, test=0.2)
    splits = split_recordings(read_source(samples / "rlds-bridge"), config, 0)
    assert len({(e.actions.tobytes(), splits[name]) for name, e in episodes.items()}) == 25
    assert set(splits.values()) == {"train", "validation", "test"}


def test_the_real_frame_folders(samples, tmp_path):
    episodes = ingested(samples / "davis", tmp_path / "out")
    assert [e.frames.shape for e in episodes.values()] == [(24, 240, 426, 3)] * 6


@pytest.mark.parametrize("is_libero", [False, True])
def test_robomimic_and_libero(tmp_path, is_libero):
    with h5py.File(tmp_path / "task.hdf5", "w") as file:
        for number in (10, 2):
            frames = grey(range(number, number + 3))
            frames[:, 0, 0, 0] = 255
            file[f"data/demo_{number}/obs/agentview"] = frames[:, ::-1] if is_libero else frames
            file[f"data/demo_{number}/obs/a_hand"] = 0 * frames
            file[f"data/demo_{number}/actions"] = np.arange(number, number + 3.0)[:, None]
        file["mask/valid"] = [b"demo_10"]
        file["data"].attrs["env_args"] = json.dumps({"env_kwargs": {"control_freq": 20}})
        if is_libero:
            file["data"].attrs["macros_image_convention"] = "opengl"
            file["data"].attrs["problem_info"] = json.dumps({"language_instruction": "open it"})
    episodes = ingested(tmp_path / "task.hdf5", tmp_path / "out")
    assert list(episodes) == ["demo_2", "demo_10"]
    last = episodes["demo_10"]
    assert frame_numbers(last.frames) == last.actions[:, 0].tolist() == [10, 11, 12]
    assert (last.frames[0, 0, 0, 0], last.fps) == (255, 20)
    assert last.caption == ("open it" if is_libero else None)
    assert read_source(tmp_path / "task.hdf5")["demo_10"].split == "test"


@pytest.mark.parametrize("name", ["in", "in/other.h5"])
def test_an_unknown_layout_gets_the_known_ones(tmp_path, name):
    (tmp_path / "in").mkdir()
    with h5py.File(tmp_path / "in/other.h5", "w") as file:
        file["qpos"] = [1]
    with pytest.raises(WorldloomError, match=r"The known layouts are .*LeRobot.*RLDS"):
        read_source(tmp_path / name)


def test_videos_beside_a_data_set_are_named(tmp_path, capsys):
    write_rlds(tmp_path / "in/set", {"train": [range(3)]})
    numbered_video(tmp_path / "in/extra.mp4")
    assert list(read_source(tmp_path / "in")) == ["train/00000/0"]
    assert "passed over 1 .mp4 file(s): extra.mp4" in capsys.readouterr().out
