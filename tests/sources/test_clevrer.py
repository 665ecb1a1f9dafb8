import json
from collections import Counter

import pyarrow.parquet as pq
import pytest

from worldloom.data.sources.clevrer import ClevrerSource
from worldloom.data.sources.splits import SplitConfig, split_episodes
from worldloom.data.store import questions
from worldloom.data.store.manifests import write_manifest
from worldloom.pipeline.errors import WorldloomError

SHARES = SplitConfig(validation=0.1, test=0.2)


def scene(number, answered=True):
    count = {"question_id": 0, "question": "How many?", "question_type": "descriptive"}
    choice = {"choice_id": 0, "choice": "they collide"}
    if answered:
        count["answer"], choice["answer"] = "0", "correct"
    future = {"question_id": 1, "question": "Next?", "question_type": "predictive"}
    return {"scene_index": number, "questions": [count, future | {"choices": [choice]}]}


def download(folder, files, videos=20, name="videos/video_{:05d}.mp4"):
    for path in (folder / name.format(number) for number in range(videos)):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    (folder / "questions").mkdir()
    for file, scenes in files.items():
        (folder / "questions" / file).write_text(json.dumps(scenes))
    return ClevrerSource(folder)


@pytest.mark.parametrize(
    "name", ["video_train/video_00000-01000/video_{:05d}.mp4", "{}_pixels.mp4"]
)
def test_with_test_answers_withheld_the_validation_videos_are_scored(tmp_path, name):
    files = {
        "train.json": [scene(n) for n in range(10)],
        "val.json": [scene(n) for n in range(10, 15)],
        "test.json": [scene(n, answered=False) for n in range(15, 20)],
    }
    source = download(tmp_path, files, name=name)
    table, unusable = source.usable_questions(source.splits(SHARES, 0))
    splits = table.groupby("scene_index").split.first().tolist()
    assert unusable is None
    assert Counter(splits[:10]) == {"train": 9, "validation": 1}
    assert splits[10:] == ["test"] * 5 + ["unanswered"] * 5


def test_three_answered_splits_are_kept(tmp_path):
    names = ["train", "validation", "test"]
    source = download(tmp_path, {f"{name}.json": [scene(n)] for n, name in enumerate(names)}, 3)
    assert [split for _, split in sorted(source.splits(SHARES, 0).items())] == names


def test_one_question_file_gets_a_seeded_split(tmp_path):
    source = download(tmp_path, {"train.json": [scene(n) for n in range(20)]})
    assert Counter(source.splits(SHARES, 0).values()) == {"train": 14, "validation": 2, "test": 4}
    assert source.splits(SHARES, 0) == source.splits(SHARES, 0) != source.splits(SHARES, 1)


def test_questions_as_people_write_them(tmp_path):
    typed = scene(0)
    typed["questions"][0] |= {"answer": 0, "question_type": "Descriptive"}
    typed["questions"][1]["choices"][0]["answer"] = " Correct"
    source = download(tmp_path, {"Train.JSON": {"0": {"questions": typed["questions"]}}})
    assert source.questions.answer.tolist() == ["0", "correct"]
    for encoding in ("utf-8-sig", "utf-16"):
        (tmp_path / "questions/Train.JSON").write_text("\n" + json.dumps([typed]), encoding)
        assert ClevrerSource(tmp_path).questions.equals(source.questions)


def test_a_scene_given_twice_counts_once_unless_it_differs(tmp_path):
    source = download(tmp_path, {"train.json": [scene(0), scene(1), scene(0)]})
    assert source.questions.scene_index.tolist() == [0, 0, 1, 1]
    (tmp_path / "questions/val.json").write_text(json.dumps([scene(1, answered=False)]))
    with pytest.raises(WorldloomError, match=r"val\.json: scene 1 has two different"):
        ClevrerSource(tmp_path)


def test_questions_are_stored_whole_across_row_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(questions, "GROUP_ROWS", 3)
    source = download(tmp_path, {"train.json": [scene(n) for n in range(20)]})
    questions.write_questions(tmp_path / "q", *source.usable_questions(source.splits(SHARES, 0)))
    stored = questions.read_questions(tmp_path / "q")
    assert stored.answer.tolist() == ["0", "correct"] * 20
    assert stored.episode.tolist() == [name for name in sorted(source.videos) for _ in range(2)]
    assert len(questions.read_questions(tmp_path / "q", "test", compact=True)) == 8


def test_programs_are_kept_where_the_file_has_them(tmp_path):
    scenes = [scene(n) for n in range(20)]
    count, future = scenes[0]["questions"]
    count["program"] = ["objects", "count"]
    future["program"] = "unseen_events  belong_to"
    future["choices"][0]["program"] = ["all_events", "unique"]
    scenes[1]["questions"][0]["program"] = [{"function": "count", "inputs": []}]
    scenes[1]["questions"][1]["program"] = None
    source = download(tmp_path, {"train.json": scenes})
    questions.write_questions(tmp_path / "q", *source.usable_questions(source.splits(SHARES, 0)))
    stored = questions.read_questions(tmp_path / "q")
    assert stored.program.tolist() == ["objects count", "unseen_events belong_to"] + [""] * 38
    assert stored.choice_program.tolist() == ["", "all_events unique"] + [""] * 38


@pytest.mark.parametrize("compact", [False, True])
def test_a_table_stored_without_programs_opens_with_them_empty(tmp_path, compact):
    source = download(tmp_path, {"train.json": [scene(n) for n in range(20)]})
    new, old = tmp_path / "new", tmp_path / "old"
    questions.write_questions(new, *source.usable_questions(source.splits(SHARES, 0)))
    table = pq.read_table(new / questions.FILE).drop_columns(["program", "choice_program"])
    old.mkdir()
    pq.write_table(table, old / questions.FILE)
    write_manifest(old, "questions", {"unusable": None})
    for columns in (tuple(questions.COLUMNS), ["choice_program", "answer"], ["program"]):
        opened, expected = (
            questions.read_questions(path, "test", columns=columns, compact=compact)
            for path in (old, new)
        )
        assert len(opened) == 8
        assert opened.equals(expected)


@pytest.mark.parametrize("content", [b"", b'[{"scene_index": 0, "que', b"[] []", b'["\xe9"]'])
def test_a_question_file_that_is_not_json_is_named(tmp_path, content):
    (tmp_path / "video_00000.mp4").touch()
    (tmp_path / "train.json").write_bytes(content)
    with pytest.raises(WorldloomError, match=r"train\.json: not valid JSON"):
        ClevrerSource(tmp_path)


def test_questions_about_other_videos_are_explained(tmp_path):
    source = download(tmp_path, {"train.json": [scene(99)]})
    reason = source.usable_questions(source.splits(SHARES, 0))[1]
    assert reason == "None of the 2 questions in train.json is about one of the 20 videos."


def test_a_malformed_question_file_is_named(tmp_path):
    broken = scene(0)
    del broken["questions"][1]["question_type"]
    with pytest.raises(WorldloomError, match=r"train\.json: .*0\.questions\.1\.question_type"):
        download(tmp_path, {"train.json": [broken]})


def test_too_few_videos_to_split():
    with pytest.raises(WorldloomError, match="only 2 video"):
        split_episodes(["a", "b"], SHARES.model_dump(), 0)


def test_the_real_sample(samples):
    source = ClevrerSource(samples / "clevrer")
    assert len(source.videos) == 8
    assert "None of the 564 questions" in source.usable_questions(source.splits(SHARES, 0))[1]
