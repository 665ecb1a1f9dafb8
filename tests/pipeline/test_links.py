import pytest

from worldloom.pipeline.fingerprints import fingerprints
from worldloom.pipeline.links import file_states


@pytest.fixture
def source(tmp_path):
    for name in ("source/own/a.mp4", "elsewhere/b.mp4"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("a video")
    (tmp_path / "source/linked").symlink_to(tmp_path / "elsewhere")
    return tmp_path / "source"


def test_each_file_comes_once_through_any_loop_of_links(source):
    for link, target in {
        "own/up": "..",
        "own/out": "../..",
        "linked/back": source,
        "alias": "own",
    }.items():
        (source / link).symlink_to(target)
    (source / "linked/self").symlink_to(".")
    names = [name.removeprefix(f"{source}/") for name, *_ in file_states(source)]
    assert names == ["linked/b.mp4", "own/a.mp4"]


def test_a_change_in_a_linked_folder_reaches_only_the_stage_that_reads_it(source, monkeypatch):
    monkeypatch.chdir(source.parent)
    graph = {"stages": {}}
    params = {
        "cdlam": {"sources": {"mine": str(source)}},
        "reason": {"source": str(source / "own")},
    }

    def listings():
        found = fingerprints(graph, params)
        return [found[f"{recipe}_decode"].text() for recipe in ("cdlam", "reason")]

    before = listings()
    assert listings() == before
    (source.parent / "elsewhere/b.mp4").write_text("another video")
    assert [old == new for old, new in zip(before, listings(), strict=True)] == [False, True]


@pytest.mark.parametrize(
    "hidden_by", ["source/own/.dvc/config", "source/.dvc/config", ".dvcignore"]
)
def test_files_that_dvc_passes_over_are_tracked(source, monkeypatch, hidden_by):
    monkeypatch.chdir(source.parent)
    decode = fingerprints({"stages": {}}, {"reason": {"source": "source"}})["reason_decode"]
    before = decode.text()
    (source / "own/c.mp4").write_text("DVC sees this one, and hashes its contents")
    assert decode.text() == before

    (source.parent / hidden_by).parent.mkdir(exist_ok=True)
    (source.parent / hidden_by).write_text("source/own/*.mp4")
    before = decode.text()
    (source / "own/d.mp4").write_text("a video")
    assert decode.text() != before
