import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from worldloom.data.store.folders import require_apart, staged, staged_file
from worldloom.data.store.manifests import replacing_store
from worldloom.data.store.sequences import SequenceStore, write_sequences
from worldloom.pipeline.errors import WorldloomError

WRITER = """
import sys, pathlib
from worldloom.data.store.folders import staged
with staged(pathlib.Path(sys.argv[1])) as folder:
    (folder / "theirs").touch()
    print(flush=True)
    input()
"""


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.fixture
def linked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("source/a.mp4", "disk/b.mp4", "else/c.mp4", "else/d.csv", "top/mask.png"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()
    Path("source/more").symlink_to("../disk")
    Path("source/c.mp4").symlink_to("../else/c.mp4")
    Path("source/broken").symlink_to("../absent")
    Path("alias").symlink_to("source")
    Path("soft.png").symlink_to("top/mask.png")
    Path("hard.png").hardlink_to("top/mask.png")


@pytest.mark.parametrize(
    "out",
    [
        *("source", "source/new/x", "alias/x", "else/../source/x", "source/broken", "disk/x"),
        *("source/more/x", "else/c.mp4", "else", "top/mask.png", "soft.png", "hard.png", "."),
    ],
)
def test_an_output_in_the_place_of_an_input_is_refused(linked, out):
    with pytest.raises(WorldloomError, match="never written to"):
        require_apart(Path(out), Path("source"), None, Path("top/mask.png"))


def test_an_output_beside_the_inputs_is_allowed(linked):
    for out in ("source2", "else/d.csv", "top/x.png", "source/../x"):
        with staged_file(Path(out)) as file:
            require_apart(Path(out), Path("source"), Path("top/mask.png"), Path("missing"))
            file.write_text("new")
        assert Path(out).read_text() == "new"


@pytest.mark.parametrize("stage", [staged, staged_file])
def test_an_exit_leaves_nothing(tmp_path, stage):
    with pytest.raises(SystemExit), stage(tmp_path / "out"):
        sys.exit(143)
    assert names(tmp_path) == []


def test_an_exit_while_swapping_keeps_the_old_folder(tmp_path, monkeypatch):
    (tmp_path / "out/old").mkdir(parents=True)
    rename = Path.rename
    monkeypatch.setattr(
        Path, "rename", lambda a, b: sys.exit() if a.name == "new" else rename(a, b)
    )
    with pytest.raises(SystemExit), staged(tmp_path / "out"):
        pass
    assert (names(tmp_path), names(tmp_path / "out")) == (["out"], ["old"])


def test_a_partial_folder_is_removed_once_its_run_is_dead(tmp_path):
    out = tmp_path / "out [1]"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WRITER, out], **pipes) as other:
        other.stdout.readline()
        with staged(out):
            pass
        other.kill()
    assert len(list(tmp_path.glob(".*/new/theirs"))) == 1
    with staged(out):
        pass
    assert names(tmp_path) == [out.name]


def write_store(out, kind, name, meanwhile=lambda: None):
    with replacing_store(out, kind) as folder, write_sequences(folder, kind) as writer:
        writer.add({"name": name}, rows=np.zeros(1))
        meanwhile()


def test_a_store_replaces_only_a_store_of_its_kind_and_nothing_else(tmp_path):
    out = tmp_path / "out"
    write_store(out, "slots", "first")
    write_store(out, "slots", "second")
    with pytest.raises(WorldloomError, match="is a store of slots"):
        write_store(out, "episodes", "third")
    with pytest.raises(WorldloomError, match="not a worldloom store's"):
        write_store(out, "slots", "third", lambda: (out / "mine").symlink_to(tmp_path))
    assert SequenceStore(out, "slots").names() == ["second"]
    assert (out / "mine").is_symlink()
