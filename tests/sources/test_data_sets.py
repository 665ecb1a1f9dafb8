"""EgoDex, AgiBot, EPIC-KITCHENS, published slots, and videos as people have them."""

import json
import pickle

import h5py
import numpy as np
import pytest
from helpers import encoded_video, frame_numbers, numbered_video

import worldloom
from worldloom.data.sources.actions.columns import ActionColumns
from worldloom.data.sources.ingest import ingest
from worldloom.data.sources.layouts import read_source
from worldloom.data.sources.recordings import ReadOptions
from worldloom.data.sources.slot_pickles import convert_slots, match_slots
from worldloom.data.sources.splits import SplitConfig, split_recordings
from worldloom.data.store.sequences import SequenceStore
from worldloom.pipeline.errors import WorldloomError


def ingested(folder, **options):
    ingest(read_source(folder / "in"), folder / "out", **options)
    return worldloom.open_episodes(folder / "out")


def test_egodex_takes_the_direction_shown_and_splits_by_recording(tmp_path):
    for number in range(12):
        video = numbered_video(tmp_path / f"in/part1/lid/{number}{'.h264' * (number == 2)}.mp4", 2)
        with h5py.File(video.with_name(f"{number}.hdf5"), "w") as file:
            file.attrs.update(
                llm_description="Add the lid.",
                llm_description2="Remove the lid.",
                session_name=f"s{number // 3}",
            )
            if number:
                file.attrs["which_llm_description"] = np.bytes_(str(number))
    assert [(e.name[-1], e.caption[:3]) for e in ingested(tmp_path)[:3]] == [
        ("0", "Add"),
        ("1", "Add"),
        ("2", "Rem"),
    ]
    splits = list(
        split_recordings(
            read_source(tmp_path / "in"), SplitConfig(validation=0.25, test=0.25), 0
        ).values()
    )
    assert splits[::3] == splits[1::3] == splits[2::3]
    assert len(set(splits)) == 3


def test_the_real_egodex_clip(samples, tmp_path):
    ingest(read_source(samples / "egodex"), tmp_path / "out", size=(16, 16))
    (episode,) = worldloom.open_episodes(tmp_path / "out")
    with h5py.File(samples / "egodex/test/add_remove_lid/0.hdf5") as file:
        key = (
            "llm_description2" if file.attrs["which_llm_description"] == "2" else "llm_description"
        )
        assert (len(episode.frames), episode.caption) == (
            len(file["transforms/camera"]),
            file.attrs[key],
        )


def test_agibot_gives_22_values_with_sparse_commands_placed_and_a_spare_row_dropped(
    tmp_path, capsys
):
    for camera in ("hand_left_color", "head_color"):
        numbered_video(
            tmp_path / f"in/observations/327/9/videos/{camera}.mp4",
            12 if camera == "head_color" else 3,
        )
    (tmp_path / "in/proprio_stats/327/9").mkdir(parents=True)
    with h5py.File(tmp_path / "in/proprio_stats/327/9/proprio_stats.h5", "w") as file:
        file["timestamp"], file["action/joint/position"] = (
            np.arange(13),
            np.arange(13.0)[:, None].repeat(14, 1),
        )
        file["action/effector/position"], file["action/effector/index"] = [[0, 0], [1, 1]], [2, 5]
        file["action/head/position"], file["state/head/position"] = (
            np.empty(0),
            np.full((13, 2), 0.5),
        )
        file["action/robot/velocity"], file["action/robot/index"] = [[2, 3]], [4]
    steps = [
        {"start_frame": 2, "end_frame": 6, "action_text": "Pick it."},
        {"start_frame": 6, "end_frame": 12, "action_text": "Place it."},
    ]
    (tmp_path / "in/task_info").mkdir()
    rows = [{"episode_id": 9, "lable_info": {"action_config": steps}}, {"episode_id": 10}]
    (tmp_path / "in/task_info/task_327.json").write_text(json.dumps(rows))
    (episode,) = ingested(tmp_path)
    assert frame_numbers(episode.frames) == episode.actions[:, 0].tolist() == list(range(12))
    assert episode.actions[4:6, 14:].tolist() == [
        [0, 0, 0, 0, 0, 0, 2, 3],
        [1, 1, 0, 0, 0, 0, 0, 0],
    ]
    names = SequenceStore(tmp_path / "out", "episodes").records[0]["action_names"]
    kinds = ("state_change",) * 2 + ("position",) * 4 + ("relative",) * 2
    assert ActionColumns([episode.actions], names).kinds[14:] == kinds
    assert "zeros for 2 part(s) without commands: head/position" in capsys.readouterr().out
    segments = SequenceStore(tmp_path / "out", "episodes").records[0]["segments"]
    assert [(s["start"], s["stop"]) for s in segments] == [(2, 6), (6, 12)]

    with h5py.File(tmp_path / "in/proprio_stats/327/9/proprio_stats.h5", "a") as file:
        file.move("action/joint/position", "state/joint/position")
    with pytest.raises(WorldloomError, match="action/joint/position is empty"):
        ingested(tmp_path)
    asked = read_source(tmp_path / "in", ReadOptions(action_key="action_or_state"))["327/9"]
    assert asked.actions.read()[4, [0, 16, 17]].tolist() == [4, 0.5, 0.5]


def test_epic_is_cut_by_timestamp_and_not_by_frame_number(tmp_path, capsys):
    numbered_video(tmp_path / "in/P01/videos/P01_11.MP4", 24, fps=10)
    (tmp_path / "in/annotations").mkdir()
    (tmp_path / "in/annotations/EPIC_100_train.csv").write_text(
        "narration_id,video_id,start_timestamp,stop_timestamp,start_frame,stop_frame,narration\n"
        "P01_11_10,P01_11,00:00:01.70,00:00:02.10,102,126,wash cloth\n"
        "P01_11_2,P01_11,00:00:00.00,00:00:00.31,1,19,take plate\n"
        "P02_01_0,P02_01,00:00:00.00,00:00:01.00,1,60,open tap\n"
    )
    numbered_video(tmp_path / "in/P01/videos/P01_101.MP4", 24, fps=10)
    (tmp_path / "in/annotations/EPIC_100_test_timestamps.csv").write_text(
        "narration_id,video_id,start_timestamp,stop_timestamp\nP01_101_0,P01_101,00:00:00,00:00:01"
    )
    found = [(e.caption, frame_numbers(e.frames)) for e in ingested(tmp_path)]
    assert "left out 1 video(s) of its test table" in capsys.readouterr().out
    assert found == [("take plate", [0, 1, 2]), ("wash cloth", [17, 18, 19, 20])]


def test_published_slots_are_matched_by_scene_at_the_decoded_rate(tmp_path):
    numbered_video(tmp_path / "in/video_00012.mp4", 12)
    numbered_video(tmp_path / "in/video_10800.mp4", 12)
    ingested(tmp_path, max_fps=12.5)
    slots = np.arange(12.0)[:, None, None] * np.ones((7, 4))
    (tmp_path / "slots.pkl").write_bytes(
        pickle.dumps({"train": {"1_pixels.mp4": -slots}, "val": {"12_pixels.mp4": slots}})
    )
    assert convert_slots(tmp_path / "slots.pkl", tmp_path / "slots") == 2
    match_slots(
        SequenceStore(tmp_path / "slots", "slots"),
        SequenceStore(tmp_path / "out", "episodes"),
        tmp_path / "matched",
    )
    assert SequenceStore(tmp_path / "matched", "slots").sequence("video_00012", "slots")[
        :, 0, 0
    ].tolist() == [0, 2, 4, 6, 8, 10]
    (tmp_path / "slots.pkl").write_bytes(pickle.dumps({"train": {"1_pixels.mp4": print}}))
    with pytest.raises(WorldloomError, match=r"it would run builtins\.print"):
        convert_slots(tmp_path / "slots.pkl", tmp_path / "slots")
    assert len(SequenceStore(tmp_path / "slots", "slots").records) == 2


def test_a_folder_of_every_kind_of_video(tmp_path):
    kinds = {
        "a/видео 1.MOV": {"codec": "libx265", "pixels": "yuv420p10le"},
        "a/b/動画.webm": {"codec": "libvpx-vp9", "size": (33, 47)},
        "av1.mkv": {"codec": "libsvtav1"},
        "grey.mp4": {"codec": "libx264", "pixels": "gray"},
        "uneven.mp4": {"codec": "libx264", "ticks": [0, 1, 2, 7, 8, 20]},
    }
    for name, options in kinds.items():
        encoded_video(tmp_path / "in" / name, range(6), **options)
    for stray in (".DS_Store", "._grey.mp4", "Thumbs.db"):
        (tmp_path / "in" / stray).write_bytes(b"\0\5")
    episodes = {episode.name: episode.frames for episode in ingested(tmp_path)}
    assert frame_numbers(episodes.pop("uneven")) == [0, 1, *[2] * 5, 3, *[4] * 12, 5]
    assert [frame_numbers(frames) for frames in episodes.values()] == [list(range(6))] * 4
    assert episodes["a/b/動画"].shape == (6, 33, 47, 3)
