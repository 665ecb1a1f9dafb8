import numpy as np
import pandas as pd
import pytest
import torch
from helpers import CPU, store_of

import worldloom
from worldloom.data.store.questions import COLUMNS, OPTIONAL, write_questions
from worldloom.data.store.sequences import SequenceStore, write_sequences
from worldloom.extensions.reasoner.config import AnsweringConfig
from worldloom.pipeline.arms import overlaid
from worldloom.pipeline.errors import WorldloomError
from worldloom.recipes.reason import paths
from worldloom.recipes.reason.answering import write_answers
from worldloom.training.loop import Run
from worldloom.vqa.aloe import Aloe
from worldloom.vqa.config import VqaConfig
from worldloom.vqa.scores import KEY, count_right, submission
from worldloom.vqa.training import PHASES, QuestionSet, build_aloe, run_vqa

CONFIG = VqaConfig(
    model={
        "frames": 3,
        "stride": 4,
        "word_dim": 8,
        "head_dim": 16,
        "normalise": True,
        "factored_positions": True,
        "transformer": {"layers": 2, "width": 32, "heads": 2, "mlp_dim": 32},
    },
    shuffle_slots=True,
    train={"steps": 200, "batch_size": 32, "lr": 3e-3},
)


def worked_case():
    rows = [
        (0, 0, "descriptive", -1, "red", "red"),
        (0, 1, "descriptive", -1, "2", "3"),
        (0, 2, "counterfactual", 0, "wrong", "wrong"),
        (0, 2, "counterfactual", 1, "wrong", "wrong"),
        (0, 3, "counterfactual", 1, "correct", "correct"),
        (0, 3, "counterfactual", 0, "correct", "wrong"),
        (0, 3, "counterfactual", 2, "wrong", "wrong"),
        (1, 0, "descriptive", -1, "yes", None),
        (1, 1, "predictive", 0, "correct", "correct"),
        (1, 1, "predictive", 1, "wrong", "wrong"),
    ]
    columns = ["scene_index", "question_id", "question_type", "choice_id", "answer", "given"]
    table = pd.DataFrame(rows, columns=columns).assign(episode=lambda t: t.scene_index.astype(str))
    return table.drop(columns="given"), table[[*KEY, "given"]].dropna().iloc[::-1]


def test_scores_against_a_hand_worked_case():
    counts = count_right(*worked_case())
    expected = {
        "descriptive": (1, 3),  # the unanswered question is wrong
        "counterfactual_per_option": (4, 5),
        "counterfactual_per_question": (1, 2),
        "predictive_per_option": (2, 2),
        "predictive_per_question": (1, 1),
        "explanatory_per_option": (0, 0),
        "overall": (3, 6),
    }
    assert {
        m: (counts[f"{m}_right"].sum(), counts[f"{m}_total"].sum()) for m in expected
    } == expected
    assert counts.overall_right.to_dict() == {"0": 2, "1": 1}


def test_submission_keeps_the_source_order():
    first, second = submission(*worked_case())
    assert (first["scene_index"], second["scene_index"]) == (0, 1)
    assert first["questions"][1] == {"question_id": 1, "answer": "3"}
    assert first["questions"][3] == {
        "question_id": 3,
        "choices": [
            {"choice_id": 1, "answer": "correct"},
            {"choice_id": 0, "answer": "wrong"},
            {"choice_id": 2, "answer": "wrong"},
        ],
    }


@pytest.fixture
def task(tmp_path):
    """One slot shows a colour. Whether the object will fall shows only in the future slots."""
    rng, rows, videos, futures = np.random.default_rng(0), [], {}, {}
    for split in ("train", "validation", "test"):
        for index in range(60):
            colour, falls = rng.integers(3), rng.integers(2)
            video = 0.1 * rng.standard_normal((14, 2, 4), np.float32)
            video[:, rng.integers(2), colour] += 1
            video[10:, :, 3] = falls
            videos.setdefault(split, []).append(video[:10])
            futures.setdefault(split, []).append(video[10:])
            scene = f"{split}{index}", split, len(rows)
            rows.append((*scene, 0, "descriptive", "What colour?", -1, "", "rgb"[colour]))
            rows.append(
                (*scene, 1, "predictive", "Next?", 0, "it falls", ["wrong", "correct"][falls])
            )
    stores = (store_of(tmp_path / n, "slots", v) for n, v in (("seen", videos), ("next", futures)))
    return pd.DataFrame(rows, columns=[name for name in COLUMNS if name not in OPTIONAL]), *stores


@pytest.mark.parametrize(
    ("sees_video", "rolled_out", "knows"),
    [(True, True, [True, True]), (True, False, [True, False]), (False, False, [False, False])],
)
def test_aloe_learns_what_it_can_see_and_no_more(tmp_path, task, sees_video, rolled_out, knows):
    questions, slots, futures = task
    write_questions(tmp_path / "questions", questions, None)
    run_vqa(
        tmp_path / "questions", slots, futures if rolled_out else None, CONFIG,
        Run(CPU, 0, tmp_path / "curves"), tmp_path / "out", sees_video,
    )  # fmt: skip
    answers = pd.read_parquet(tmp_path / "out/answers.parquet")
    right = count_right(questions[questions.split == "test"], answers).mean()
    scores = right.descriptive_right, right.predictive_per_question_right
    for score, known in zip(scores, knows, strict=True):
        assert score > 0.9 if known else score < 0.7
    model = worldloom.load_model(tmp_path / "out/model")
    assert model.answer(slots.sequence("test0", "slots")[:], "what colour") == answers.given[0]


def checkpoint(path, questions, **changes):
    """Of another vocabulary, in another order, and with a fitted normaliser."""
    config = build_aloe(CONFIG.model, questions, (2, 4), True).config
    wider = {"words": ["why", *config.words[::-1]], "answers": list("rxgb"), "choice_length": 5}
    model = Aloe(config.model_copy(update=wider | changes))
    model.normaliser.mean += 0.5
    model.save(path)
    return model.eval()


def starting_from(path, steps):
    train = {"steps": steps, "batch_size": 32, "lr": 3e-3, "init": str(path), "validations": 1}
    return AnsweringConfig(model="init", shuffle_slots=False, train=train, programs=None)


def test_fine_tuning_keeps_the_checkpoints_vocabulary_and_normaliser(tmp_path, task):
    questions, slots, futures = task
    write_questions(tmp_path / "questions", questions, None)
    start = checkpoint(tmp_path / "start", questions)
    config, run = starting_from(tmp_path / "start", 2), Run(CPU, 0, tmp_path / "curves")
    run_vqa(tmp_path / "questions", slots, futures, config, run, tmp_path / "out")
    tuned = worldloom.load_model(tmp_path / "out/model")
    assert tuned.config == start.config
    assert torch.equal(tuned.normaliser.mean, start.normaliser.mean)
    assert 0 < (tuned.embed_word[0].weight - start.embed_word[0].weight).abs().max() < 0.01


def test_with_no_steps_no_rollout_is_the_checkpoint_and_question_only_is_no_model(
    tmp_path, task, monkeypatch
):
    questions, slots, _ = task
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(paths, "SLOTS", tmp_path)
    write_questions(paths.QUESTIONS, questions, None)
    start = checkpoint(tmp_path / "start", questions)
    for control in paths.CONTROLS:
        write_answers(control, "0", "seen", starting_from(tmp_path / "start", 0), CPU)
    kept = worldloom.load_model(paths.VQA / "no_rollout-0/model")
    assert kept.fingerprint() == start.fingerprint()
    seeing, blind = (
        pd.read_parquet(paths.VQA / f"{name}-0/answers.parquet").given.tolist()
        for name in ("no_rollout", "question_only")
    )
    held_out = questions[questions.split == "test"].itertuples()
    assert seeing == [
        start.answer(slots.sequence(row.episode, "slots")[:], row.question, row.choice)
        for row in held_out
    ]
    training = questions[questions.split == "train"]
    for row, given in zip(training[:2].itertuples(), blind, strict=False):
        assert given in training.answer[training.question == row.question].mode().tolist()
    assert not (paths.VQA / "question_only-0/model").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"words": ["what", "colour", "next", "it"]}, "start does not fit.*the word 'falls'"),
        ({"choice_length": 1}, "'it falls' has 2 words"),
        ({"answers": ["r", "g"]}, "'b' is not among its answers"),
        ({"stride": 5, "pads_videos": False}, "has 10 frames, and it needs 11"),
        ({"slot_dim": 6}, "slot_dim is 4"),
        ({"sees_video": False}, "sees_video is true"),
    ],
)
def test_a_checkpoint_that_does_not_fit_the_data_is_refused(tmp_path, task, changes, message):
    questions, slots, _ = task
    write_questions(tmp_path / "questions", questions, None)
    checkpoint(tmp_path / "start", questions, **changes)
    config, run = starting_from(tmp_path / "start", 2), Run(CPU, 0, tmp_path / "curves")
    with pytest.raises(WorldloomError, match=message):
        run_vqa(tmp_path / "questions", slots, None, config, run, tmp_path / "out")


def numbered(path, like, frames):
    """Slots for the episodes of a store, each value of which is its frame's number."""
    with write_sequences(path, "slots") as writer:
        for record in like.records:
            writer.add(
                {"name": record["name"]}, slots=np.ones((1, 2, 4)) * np.c_[frames][..., None]
            )
    return SequenceStore(path, "slots")


@pytest.mark.parametrize("cached", [False, True])
def test_only_predictive_questions_see_the_rollout(task, tmp_path, cached):
    questions, slots, _ = task
    model = build_aloe(CONFIG.model, questions, (2, 4), True)
    stores = (
        numbered(tmp_path / "a", slots, range(10)),
        numbered(tmp_path / "b", slots, range(10, 14)),
    )
    asked = QuestionSet(model, questions, *stores)
    if cached:
        asked.cache(CPU, 1)
    windows, *_ = asked.load(np.array([[0, row, PHASES - 1, 0, 1] for row in (0, 1)]))
    assert windows[:, :, 0, 0].tolist() == [[1, 5, 9], [5, 9, 13]]


def test_the_control_that_sees_no_video_reads_no_slots(task, monkeypatch):
    questions, slots, futures = task
    model = build_aloe(CONFIG.model, questions, (2, 4), False)
    monkeypatch.setattr(SequenceStore, "sequence", None)
    asked = QuestionSet(model, questions, slots, futures)
    asked.cache(CPU, 1)
    assert model.loss(*map(torch.from_numpy, asked.load(asked.choose(0, 0, 4))))[0] > 0
    assert len(asked.answers()) == len(questions)


@pytest.mark.parametrize(("least", "drawn"), [(0, 1), (0.1, 10)])
def test_a_rare_type_of_question_is_repeated_up_to_its_share(task, least, drawn):
    questions, slots, futures = task
    table = questions.iloc[[1, *[0] * 99]]
    model = build_aloe(CONFIG.model, questions, (2, 4), True)
    asked = QuestionSet(model, table, slots, futures, least_share=least)
    rows = asked.choose(0, 0, 99 + drawn)[:, 1]
    assert (asked.is_predictive[rows].sum(), len(set(rows))) == (drawn, 100)


def test_an_answer_does_not_depend_on_the_padding_of_its_batch(task):
    model = build_aloe(CONFIG.model, task[0], (2, 4), True).eval()
    text = torch.from_numpy(np.stack([model.encode("Next?"), model.encode("Next?", "it falls")]))
    slots = torch.randn(2, 3, 2, 4)
    torch.testing.assert_close(model(slots, text)[0][:1], model(slots[:1], text[:1])[0])


def test_with_tracks_and_word_gating_aloe_learns_which_named_object_was_jolted(tmp_path):
    """Four objects glide, and two of them turn back half way. An option names one by its colour."""
    rng, colours, rows, videos = np.random.default_rng(0), ["red", "green", "blue", "gray"], [], {}
    for split, count in (("train", 200), ("validation", 10), ("test", 50)):
        for index in range(count):
            video, jolted = np.zeros((8, 4, 12), np.float32), rng.permutation(4) < 2
            times = np.arange(8)[:, None]
            travelled = np.where(jolted, np.minimum(times, 8 - times), times)[..., None]
            video[..., 0], video[..., 8:] = 1, np.eye(4)
            video[..., 1:3] = rng.random((4, 2)) + travelled * rng.normal(0, 0.04, (4, 2))
            videos.setdefault(split, []).append(video[:, rng.permutation(4)])
            scene = f"{split}{index}", split, len(rows), 0, "explanatory", "What was hit?"
            for choice, colour in enumerate(colours):
                rows.append((*scene, choice, colour, "correct" if jolted[choice] else "wrong"))
    questions = pd.DataFrame(rows, columns=[name for name in COLUMNS if name not in OPTIONAL])
    write_questions(tmp_path / "questions", questions, None)
    model = {
        "frames": 8,
        "stride": 1,
        "tracks": {"frames": 8, "mirror": "all"},
        "word_gating": True,
    }
    # It starts on a plateau at chance, which AdamW leaves only after a number of steps that varies.
    train = {"steps": 300, "optimizer": "muon"}
    config = VqaConfig(**overlaid(CONFIG.model_dump(), {"model": model, "train": train}))
    slots, run = store_of(tmp_path / "slots", "slots", videos), Run(CPU, 0, tmp_path / "curves")
    run_vqa(tmp_path / "questions", slots, None, config, run, tmp_path / "out")
    answers = pd.read_parquet(tmp_path / "out/answers.parquet")
    right = count_right(questions[questions.split == "test"], answers).sum()
    assert right.explanatory_per_option_right / right.explanatory_per_option_total > 0.9
