import json

import numpy as np
import pytest
import zarr
from helpers import store_of
from hypothesis import given
from hypothesis import strategies as st

from worldloom.data.store import sequences
from worldloom.data.store.sequences import SequenceStore, write_sequences
from worldloom.pipeline.errors import WorldloomError

ARRAYS = [np.arange(rows * 6, dtype=np.float32).reshape(rows, 3, 2) + rows for rows in (3, 11, 7)]


@pytest.fixture(scope="module")
def lazy(tmp_path_factory):
    store = store_of(tmp_path_factory.mktemp("s") / "store", "slots", {"train": ARRAYS})
    return store.sequence("train1", "slots")


@given(st.one_of(st.slices(11), st.integers(-11, 10), st.lists(st.integers(-11, 10), min_size=1)))
def test_a_sequence_indexes_like_an_array(lazy, index):
    np.testing.assert_array_equal(lazy[index], ARRAYS[1][index], strict=True)
    np.testing.assert_array_equal(lazy[index, 1:, 0], ARRAYS[1][index, 1:, 0], strict=True)


def test_a_sequence_iterates_and_ends(lazy):
    np.testing.assert_array_equal(list(lazy), ARRAYS[1])
    np.testing.assert_array_equal(lazy[..., 1], ARRAYS[1][..., 1])
    with pytest.raises(IndexError):
        lazy[11]


def test_many_shapes_survive_many_shards(tmp_path, monkeypatch):
    monkeypatch.setattr(sequences, "CHUNK_BYTES", 16)
    monkeypatch.setattr(sequences, "CHUNKS_PER_SHARD", 4)
    monkeypatch.setattr(sequences, "OPEN_ARRAYS", 6)
    rng = np.random.default_rng(0)
    arrays = [
        rng.integers(9, size=(rng.integers(1, 9), n % 9 + 1), dtype=np.uint8) for n in range(27)
    ]
    store = store_of(tmp_path / "store", "slots", {"train": arrays, "test": ARRAYS})
    for read, written in zip(store.read_many(store.names(), "slots"), arrays + ARRAYS, strict=True):
        np.testing.assert_array_equal(read, written, strict=True)


@pytest.mark.parametrize("dtype", ["u1", "?", "<f2", "<f4", ">i8"])
@pytest.mark.parametrize("shape", [(0, 3), (1,), (32, 2), (131, 3, 2)])
def test_zarr_reads_appended_rows_as_an_ordinary_array(tmp_path, monkeypatch, dtype, shape):
    monkeypatch.setattr(sequences, "CHUNK_BYTES", 16)
    monkeypatch.setattr(sequences, "CHUNKS_PER_SHARD", 4)
    rows = np.random.default_rng(0).integers(3, size=shape).astype(dtype)
    appender = sequences.Appender(tmp_path, "a/b", rows)
    for block in np.array_split(rows, 5):
        appender.append(block)
    appender.close()
    np.testing.assert_array_equal(zarr.open_group(tmp_path)["a/b"][:], rows)


@pytest.mark.parametrize(("damage", "message"), [("unlink", "missing"), ("write_bytes", "damaged")])
def test_a_lost_or_cut_shard_is_named(tmp_path, damage, message):
    store_of(tmp_path / "store", "slots", {"train": ARRAYS})
    shard = tmp_path / "store/arrays.zarr/slots/3x2/c/0/0/0"
    shard.unlink() if damage == "unlink" else shard.write_bytes(b"cut")
    with pytest.raises(WorldloomError, match=f"{shard}: {message}"):
        SequenceStore(tmp_path / "store", "slots")


def test_a_failed_write_leaves_the_earlier_store_whole(tmp_path):
    store_of(tmp_path / "store", "slots", {"train": ARRAYS})

    def failing():
        yield ARRAYS[0]
        raise OSError("disk full")

    with (
        pytest.raises(OSError, match="disk full"),
        write_sequences(tmp_path / "store", "slots") as writer,
    ):
        writer.add({"name": "new"}, slots=failing())
    assert len(SequenceStore(tmp_path / "store", "slots").names()) == 3
    assert [path.name for path in tmp_path.iterdir()] == ["store"]


def test_another_kind_or_a_later_format_is_refused(tmp_path):
    store_of(tmp_path / "store", "slots", {"train": ARRAYS})
    with pytest.raises(WorldloomError, match="is a slots store"):
        SequenceStore(tmp_path / "store", "episodes")
    manifest = tmp_path / "store/worldloom.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    with pytest.raises(WorldloomError, match="format version 99"):
        SequenceStore(tmp_path / "store", "slots")
