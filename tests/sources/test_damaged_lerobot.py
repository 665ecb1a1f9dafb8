"""Whatever is accepted of a damaged LeRobot set is aligned: a frame shows its action's number."""

import shutil
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from helpers import encoded_video, frame_numbers
from lerobot_sets import save, write_info

import worldloom
from worldloom.data.inspection import inspect
from worldloom.data.sources.ingest import ingest
from worldloom.data.sources.layouts import read_source
from worldloom.data.sources.recordings import ReadOptions
from worldloom.pipeline.errors import WorldloomError

# Two of one length, so that counting alone cannot tell them apart. Their videos are not swapped:
# nothing in a set says which is which.
EPISODES = [range(4), range(4, 8), range(8, 13), range(13, 16), range(16, 22)]
FILES = [[0, 1, 2], [3, 4]]
META = "meta/episodes/chunk-000/file-000.parquet"
SEEDS = 36


def rows_of(episode):
    numbers = EPISODES[episode]
    return pd.DataFrame(
        {"action": numbers, "episode_index": episode, "frame_index": range(len(numbers))}
    )


def write_v2(root):
    write_info(root, ["top"])
    for episode, numbers in enumerate(EPISODES):
        save(rows_of(episode), root / f"data/chunk-000/episode_{episode:06d}.parquet")
        encoded_video(root / f"videos/chunk-000/top/episode_{episode:06d}.mp4", numbers, "mpeg4")


def write_v3(root, shown=EPISODES, last_is_end=False):
    write_info(root, ["top"])
    listing = []
    for file, episodes in enumerate(FILES):
        numbers = []
        for episode in episodes:
            start = len(numbers)
            numbers += shown[episode]
            place = {"chunk_index": 0, "file_index": file, "from_timestamp": start / 10}
            place["to_timestamp"] = (len(numbers) - last_is_end) / 10
            listing.append(
                {"episode_index": episode, "length": len(EPISODES[episode])}
                | {f"videos/top/{key}": value for key, value in place.items()}
            )
        encoded_video(root / f"videos/top/chunk-000/file-{file:03d}.mp4", numbers, "mpeg4")
        save(pd.concat(map(rows_of, episodes)), root / f"data/chunk-000/file-{file:03d}.parquet")
    save(pd.DataFrame(listing), root / META)


def reordered(order, rng):
    one, other = rng.choice(len(order), 2, replace=False)
    swapped = list(order)
    swapped[one], swapped[other] = order[other], order[one]
    dropped = np.delete(order, one)
    repeated = np.insert(order, one, order[one])
    return [dropped, repeated, swapped, order[: max(1, one)], order[one:]][rng.integers(5)]


def damage_rows(root, rng):
    path = rng.choice(sorted(root.rglob("*.parquet")))
    rows = pd.read_parquet(path).reset_index(drop=True)
    kind = rng.integers(4)
    one, other = rng.choice(len(EPISODES), 2, replace=False).tolist()
    if kind == 0:
        changes = {one: other} | ({other: one} if rng.integers(2) else {})
        rows["episode_index"] = rows.episode_index.replace(changes)
    elif kind == 1 and "length" in rows:
        times = [name for name in rows if name.endswith("timestamp")][rng.integers(2) :]
        rows.loc[one:, times] += rng.choice([-0.2, -0.1, 0.1, 0.4])
    elif len(rows) > 1:
        rows = rows.iloc[reordered(np.arange(len(rows)), rng)]
    save(rows, path)


def damage_files(root, rng):
    paths = sorted(root.glob(rng.choice(["data/**/*.parquet", "videos/**/*.mp4"])))
    one, other = rng.choice(paths, 2, replace=False)
    if one.suffix == ".mp4" and {one.stem, other.stem} == {"episode_000000", "episode_000001"}:
        return
    match rng.integers(5):
        case 0:
            one.unlink()
        case 1:
            one.write_bytes(one.read_bytes()[: rng.integers(one.stat().st_size)])
        case 2:
            shutil.copyfile(one, other)
        case 3:
            one.replace(other)
        case 4:
            contents = one.read_bytes(), other.read_bytes()
            other.write_bytes(contents[0])
            one.write_bytes(contents[1])


def damage_frames(root, rng):
    path = rng.choice(sorted(root.rglob("*.mp4")))
    number = int(path.stem[-1])
    numbers = [n for e in (FILES[number] if "file" in path.stem else [number]) for n in EPISODES[e]]
    at = rng.integers(len(numbers))
    changed = np.delete(numbers, at) if rng.integers(2) else np.insert(numbers, at, numbers[at])
    encoded_video(path, changed.tolist(), "mpeg4")


def accepted(root, out):
    """The numbers of each episode that is kept, once they are found aligned."""
    ingest(read_source(root), out, skip_bad=True)
    found = {}
    for episode in worldloom.open_episodes(out):
        found[episode.name] = frame_numbers(episode.frames)
        assert found[episode.name] == episode.actions[:, 0].tolist(), episode.name
    return list(found.values())


@pytest.mark.parametrize("damage", [damage_rows, damage_files, damage_frames])
@pytest.mark.parametrize("write", [write_v2, write_v3])
def test_whatever_is_accepted_is_aligned_and_inspect_agrees(tmp_path, write, damage):
    write(tmp_path / "whole")
    assert accepted(tmp_path / "whole", tmp_path / "out") == list(map(list, EPISODES))
    kept = []
    for seed in range(SEEDS if damage is damage_rows else SEEDS // 3):
        root = shutil.copytree(tmp_path / "whole", tmp_path / str(seed))
        damage(root, np.random.default_rng(seed))
        with suppress(WorldloomError):
            kept.append(len(accepted(root, tmp_path / "out")))
            assert inspect(root, ReadOptions(), tmp_path / "a.png")[0] == f"episodes: {kept[-1]}"
    assert 0 < np.median(kept) < len(EPISODES)


@pytest.mark.parametrize("last_is_end", [False, True])
@pytest.mark.parametrize("frames", [[4, 5, 6], [4, 5, 6, 7, 7]])
def test_an_episode_with_other_frames_than_rows_costs_only_itself(tmp_path, frames, last_is_end):
    write_v3(tmp_path / "in", [EPISODES[0], frames, *EPISODES[2:]], last_is_end)
    with pytest.raises(
        WorldloomError, match=f"episode 1 has {len(frames)} frames here, and 4 rows"
    ):
        ingest(read_source(tmp_path / "in"), tmp_path / "out")
    assert accepted(tmp_path / "in", tmp_path / "out") == [list(EPISODES[e]) for e in (0, 2, 3, 4)]


def test_an_overlap_puts_its_whole_file_in_doubt(tmp_path):
    write_v3(tmp_path / "in")
    listing = pd.read_parquet(tmp_path / "in" / META)
    listing.loc[1, ["videos/top/from_timestamp", "videos/top/to_timestamp"]] -= 0.2
    save(listing, tmp_path / "in" / META)
    assert "episodes 0 and 1 overlap" in read_source(tmp_path / "in")["episode_000002"].problem
    assert accepted(tmp_path / "in", tmp_path / "out") == [list(EPISODES[e]) for e in FILES[1]]


@pytest.mark.parametrize("struck", range(3))
def test_an_episode_struck_from_the_list_costs_only_itself(tmp_path, capsys, struck):
    write_v3(tmp_path / "in")
    save(pd.read_parquet(tmp_path / "in" / META).drop(struck), tmp_path / "in" / META)
    assert len(accepted(tmp_path / "in", tmp_path / "out")) == len(EPISODES) - 1
    assert f"have no video: episode_00000{struck}" in capsys.readouterr().out


def test_a_recording_that_was_cut_short_keeps_its_whole_episodes(tmp_path):
    write_v3(tmp_path / "in")
    save(pd.read_parquet(tmp_path / "in" / META)[:3], tmp_path / "in" / META)
    cut = [
        tmp_path / "in" / name / "chunk-000/file-001.parquet" for name in ("data", "meta/episodes")
    ]
    for path in cut:
        path.write_bytes(b"PAR1 and no footer")
    skipped = ingest(read_source(tmp_path / "in"), tmp_path / "out", skip_bad=True)
    assert [cause.partition(":")[0] for cause in skipped.values()] == list(map(str, cut))
    assert accepted(tmp_path / "in", tmp_path / "out") == [list(EPISODES[e]) for e in FILES[0]]
