"""One flipped bit, anywhere in a store of either format version, is never read as a value."""

import shutil

import numpy as np
import pytest

import worldloom
from worldloom.data.store.sequences import write_sequences


def episodes_in(path):
    return [
        (e.name, e.caption, e.fps, e.frames[:].tobytes(), np.asarray(e.actions).tolist())
        for e in worldloom.open_episodes(path)
    ]


def checkpoint_in(path):
    model = worldloom.load_model(path)
    return model.config, model.fingerprint()


def written_again(old, new):
    with write_sequences(new, "episodes") as writer:
        for e in worldloom.open_episodes(old):
            writer.add({"name": e.name, "fps": e.fps}, frames=e.frames[:], actions=np.ones((9, 2)))


@pytest.mark.parametrize("kind", ["version 1", "version 2", "checkpoint"])
def test_a_flipped_bit_is_an_error_or_changes_nothing(held, tmp_path, kind):
    store = tmp_path / "store"
    read = checkpoint_in if kind == "checkpoint" else episodes_in
    if kind == "checkpoint":
        worldloom.load_model(held / "checkpoints/colours").save(store)
    else:
        (shutil.copytree if kind == "version 1" else written_again)(held / "stores/ingested", store)
    whole = read(store)
    rng = np.random.default_rng(0)
    for path in sorted(path for path in store.rglob("*") if path.is_file()):
        content = path.read_bytes()
        refused = 0
        # Half of the flips go near the start: a small shard is mostly its index, at the end.
        for span in [len(content), min(len(content), 40)] * 6:
            flipped = bytearray(content)
            flipped[rng.integers(span)] ^= 1 << rng.integers(8)
            path.write_bytes(flipped)
            try:
                assert read(store) == whole, path
            except worldloom.WorldloomError:
                refused += 1
        path.write_bytes(content)
        assert refused > 6, path
