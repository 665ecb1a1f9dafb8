import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from helpers import frame_numbers
from lerobot_sets import EPISODES, TASKS, v2, v3

from worldloom.data.sources.arrays import read_npy, read_npz
from worldloom.data.sources.caption_tables import read_captions
from worldloom.data.sources.clevrer import read_scenes
from worldloom.data.sources.frames import FrameReader
from worldloom.data.sources.layouts import read_source
from worldloom.data.store.folders import read_json
from worldloom.pipeline.errors import WorldloomError


def nested(depth):
    return "[" * depth + "]" * depth


def npy(header):
    return b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header.encode() + bytes(64)


def described(shape, kind="'<f4'"):
    return npy(f"{{'descr': {kind}, 'fortran_order': False, 'shape': {shape}}}")


BAD_ARRAYS = {
    "huge": described((10**12, 7)),
    "overflowing": described((10**30, 7)),
    "negative": described((-3, 2)),
    "short": described((9, 2)),
    "objects": described((2,), "'|O'"),
    "no type": described((2,), "()"),
    "unclosed": npy("{'descr': ("),
    "deep": npy(nested(4000)),
    "long": npy(" " * 20000),
    "unhashable": npy("{[]: 1}"),
}


@pytest.mark.parametrize("content", BAD_ARRAYS.values(), ids=BAD_ARRAYS)
def test_a_bad_array_is_one_line_that_names_its_file(tmp_path, content):
    (tmp_path / "a.npy").write_bytes(content)
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("masks.npy", content)
    with pytest.raises(WorldloomError, match=r"a\.npy: not a NumPy array.*\Z"):
        read_npy(tmp_path / "a.npy")
    with pytest.raises(WorldloomError, match=r"a\.npz: not an archive.*\Z"):
        read_npz(tmp_path / "a.npz", ["masks"])


def test_an_archive_that_is_damaged_anywhere_is_refused_or_read_whole(tmp_path):
    np.savez_compressed(file := io.BytesIO(), masks=np.arange(50))
    refused = 0
    for at in range(len(whole := file.getvalue())):
        (tmp_path / "a.npz").write_bytes(whole[:at] + bytes([whole[at] ^ 13]) + whole[at + 1 :])
        try:
            for found in read_npz(tmp_path / "a.npz", ["masks"]).values():
                assert found.tolist() == list(range(50))
        except WorldloomError:
            refused += 1
    assert refused > 100


@pytest.mark.parametrize("read", [read_json, lambda path: list(read_scenes(path))])
def test_deeply_nested_json_is_named(tmp_path, read):
    (tmp_path / "a.json").write_text(nested(100_000))
    with pytest.raises(WorldloomError, match=r"a\.json: its JSON is nested too deeply"):
        read(tmp_path / "a.json")


def test_deeply_nested_json_lines_are_named(tmp_path):
    v2(tmp_path, images=True)
    (tmp_path / "meta/episodes.jsonl").write_text(
        f'{{"episode_index": 0, "tasks": {nested(600)}}}\n{nested(100_000)}'
    )
    assert "episodes.jsonl: line 2 is not" in read_source(tmp_path)["meta/episodes"].problem


def test_thousands_in_a_time_are_read_only_where_they_are_certain(tmp_path):
    def stop(column, cell):
        (table := tmp_path / "captions.csv").write_text(f"video;caption;{column}\na;x;{cell}")
        return read_captions(table, {"a": tmp_path / "a.mp4"}, None)["a"][0].stop

    assert {stop("stop", cell) for cell in ("1,200.5", "1.200,5", "1 200,5")} == {1200.5}
    with pytest.raises(WorldloomError, match="line 2: the comma in '12,000' could mark"):
        stop("stop_ms", "12,000")


def v2_with_a_stray_copy(root):
    """Only the metadata tell which of two tables is episode 2's."""
    v2(root, images=True)
    info = read_json(root / "meta/info.json") | {"chunks_size": 2}
    (root / "meta/info.json").write_text(json.dumps(info))
    rows = (json.dumps({"episode_index": n, "length": len(e)}) for n, e in enumerate(EPISODES))
    (root / "meta/episodes.jsonl").write_text("\n".join(rows))
    (root / "data/chunk-001").mkdir()
    stray = root / "data/chunk-000/episode_000002.parquet"
    table = pd.read_parquet(stray.rename(root / "data/chunk-001" / stray.name))
    table[:3].to_parquet(stray)


@pytest.mark.parametrize("write", [v2_with_a_stray_copy, v3])
def test_whole_numbers_may_be_stored_as_floats(tmp_path, write):
    write(tmp_path)
    for path in tmp_path.rglob("*.parquet"):
        table = pd.read_parquet(path)
        if "episodes" in path.parts:
            table = table.assign(length=[7, None, 9], **{"data/chunk_index": 0})
        table.astype(dict.fromkeys(table.select_dtypes("integer"), float)).to_parquet(path)
    for path in tmp_path.rglob("*.json*"):
        rows = (json.loads(line, parse_int=float) for line in path.read_text().split("\n") if line)
        path.write_text("\n".join(map(json.dumps, rows)))
    found = list(read_source(tmp_path).values())
    assert [frame_numbers(list(FrameReader(one))) for one in found] == list(map(list, EPISODES))
    assert [one.actions.read()[0, 0] for one in found] == [0, 7, 12]
    assert [segment.caption for segment in found[0].segments] == TASKS
