import pytest

from worldloom.pipeline.fingerprints import write_fingerprints
from worldloom.pipeline.graph import CODE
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
        write_fingerprints(graph, params)
        return [(CODE / f"{recipe}_decode").read_text() for recipe in ("cdlam", "reason")]

    before = listings()
    assert listings() == before
    (source.parent / "elsewhere/b.mp4").write_text("another video")
    assert [old == new for old, new in zip(before, listings(), strict=True)] == [False, True]
