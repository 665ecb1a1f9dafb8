"""Small LeRobot sets. Frame t of a whole set is grey level 10 t, and its action is (t, -t)."""

import json

import cv2
import numpy as np
import pandas as pd
from helpers import encoded_video

EPISODES = [range(7), range(7, 12), range(12, 21)]
TASKS = ["open the box", "close the box"]


def rows_of(episode):
    times = EPISODES[episode]
    return pd.DataFrame({
        "action": [[t, -t] for t in times], "other": list(times), "episode_index": episode,
        "timestamp": 0.13 * np.arange(len(times)), "task_index": [int(t >= 3) for t in times],
    })  # fmt: skip


def save(table, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    table.to_parquet(path)


def write_info(root, cameras, kind="video"):
    (root / "meta").mkdir(parents=True, exist_ok=True)
    features = {camera: {"dtype": kind} for camera in cameras}
    (root / "meta/info.json").write_text(
        json.dumps({"fps": 10, "total_episodes": 99, "features": features})
    )


def v2(root, images=False):
    write_info(
        root, ["images.absent", "images.top", "images.wrist"], "image" if images else "video"
    )
    tasks = (json.dumps({"task_index": index, "task": task}) for index, task in enumerate(TASKS))
    (root / "meta/tasks.jsonl").write_text("\n".join(tasks) + "\n\n")
    for episode, times in enumerate(EPISODES):
        rows, name = rows_of(episode), f"episode_{episode:06d}"
        if images:
            pngs = [
                cv2.imencode(".png", np.full((8, 8, 3), 10 * t, np.uint8))[1].tobytes()
                for t in times
            ]
            rows["images.top"], rows["images.wrist"] = (
                [{"bytes": png, "path": None} for png in pngs],
                pngs[::-1],
            )
        else:
            encoded_video(root / f"videos/chunk-000/images.top/{name}.mp4", times, "libsvtav1")
            encoded_video(root / f"videos/chunk-000/images.wrist/{name}.mp4", times[::-1], "mpeg4")
        save(rows, root / f"data/chunk-000/{name}.parquet")


def v2_images(root):
    v2(root, images=True)


def v3(root):
    """Data and cameras roll over to new files at different episodes."""
    write_info(root, ["images.top", "images.wrist"])
    save(pd.DataFrame({"task_index": [0, 1]}, TASKS), root / "meta/tasks.parquet")
    save(rows_of(0), root / "data/chunk-000/file-000.parquet")
    save(
        pd.concat([rows_of(1), rows_of(2)], ignore_index=True),
        root / "data/chunk-000/file-001.parquet",
    )
    encoded_video(root / "video/images.top/chunk-000/file-000.mp4", range(12), "libsvtav1")
    encoded_video(root / "video/images.top/chunk-001/file-000.mp4", range(12, 21), "libsvtav1")
    encoded_video(
        root / "video/images.wrist/chunk-000/file-000.mp4",
        [t for e in EPISODES for t in e[::-1]],
        "libx264",
    )
    about = {"episode_index": range(3)}
    for camera, chunks, starts in (("top", [0, 0, 1], [0, 0.7, 0]), ("wrist", 0, [0, 0.7, 1.2])):
        parts = {"chunk_index": chunks, "file_index": 0, "from_timestamp": starts}
        about |= {f"videos/images.{camera}/{key}": value for key, value in parts.items()}
    save(pd.DataFrame(about), root / "meta/episodes/chunk-000/file-000.parquet")
