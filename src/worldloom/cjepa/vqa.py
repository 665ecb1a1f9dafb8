"""Training ALOE on a question table, and answering the held-out questions."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from worldloom.cjepa.aloe import Aloe, AloeConfig, SavedAloeConfig, words_of
from worldloom.cjepa.vqa_config import VqaConfig
from worldloom.pipeline.progress import progress
from worldloom.slots.geometry import typical_step
from worldloom.store.folders import staged, write_skipped
from worldloom.store.questions import DESCRIPTIVE_CHOICE, read_questions, why_unusable
from worldloom.store.sequences import SequenceStore
from worldloom.training.loop import Run
from worldloom.training.windows import in_batches, pools

ANSWER_BATCH = 256


def build_aloe(
    config: AloeConfig, questions: pd.DataFrame, slot_shape: tuple[int, ...], sees_video: bool
) -> Aloe:
    """An untrained model that knows the words and answers of the training questions."""
    training = questions[questions.split == "train"]
    texts = {*training.question.unique(), *training.choice.unique()}
    is_choice = questions.choice_id != DESCRIPTIVE_CHOICE

    def longest(column: pd.Series) -> int:
        return max((len(words_of(text)) for text in column.unique()), default=0)

    choice_length = longest(questions.choice)
    saved = SavedAloeConfig(
        **config.model_dump(),
        num_slots=slot_shape[0],
        slot_dim=slot_shape[1],
        sees_video=sees_video,
        words=sorted({word for text in texts for word in words_of(text)}),
        answers=sorted(set(training.answer[training.choice_id == DESCRIPTIVE_CHOICE])) or [""],
        question_length=max(
            longest(questions.question[is_choice]), longest(questions.question) - choice_length
        ),
        choice_length=choice_length,
    )
    return Aloe(saved)


class QuestionSet:
    """Rows of the question table as ALOE's inputs.

    A predictive question's window moves later by the length of the rollout in `futures`. The other
    types, and all of them without `futures`, see observed slots only.
    """

    def __init__(
        self, model: Aloe, table: pd.DataFrame, slots: SequenceStore, futures: SequenceStore | None
    ) -> None:
        self.model = model
        self.slots = slots
        self.futures = futures
        rows_of = table.groupby("episode", sort=False).indices
        self.rows_of = {name: rows_of[name] for name in table.episode.unique()}
        by_text = table[["question", "choice"]].groupby(["question", "choice"], sort=False)
        self.text_of = by_text.ngroup().to_numpy()
        texts = by_text.head(1).itertuples(index=False)
        self.texts = np.stack([model.encode(*text) for text in texts])
        self.is_choice = (table.choice_id != DESCRIPTIVE_CHOICE).to_numpy()
        self.is_predictive = (table.question_type == "predictive").to_numpy()
        answer_index = pd.Index(model.config.answers).get_indexer(table.answer)
        self.targets = np.where(self.is_choice, table.answer == "correct", answer_index)

    def _with_futures(self, videos: dict[str, np.ndarray]) -> dict[str, tuple[np.ndarray, ...]]:
        names = list(videos)
        futures = (
            self.futures.read_many(names, "slots")
            if self.futures
            else (v[:0] for v in videos.values())
        )
        return {name: (videos[name], future) for name, future in zip(names, futures, strict=True)}

    def _item(
        self, row: int, video: np.ndarray, future: np.ndarray, phase: float
    ) -> list[np.ndarray]:
        frames = self.model.window(len(video), phase)
        if self.is_predictive[row]:
            video = np.concatenate([video, future])
            frames = frames + len(future)
        return [
            video[frames],
            self.texts[self.text_of[row]],
            self.is_choice[row],
            self.targets[row],
        ]

    def shuffled(self, cache_mb: int, seed: int, shuffle_slots: bool) -> Iterator[list[np.ndarray]]:
        """Endless rows in random order, each with a random window."""
        rng = np.random.default_rng(seed)
        for pool in pools(self.slots, list(self.rows_of), ["slots"], cache_mb, rng):
            videos = self._with_futures({name: parts[0] for name, parts in pool.items()})
            rows = [(name, row) for name in videos for row in self.rows_of[name]]
            for name, row in (rows[index] for index in rng.permutation(len(rows))):
                video, future = videos[name]
                item = self._item(row, video, future, rng.random())
                if shuffle_slots:
                    item[0] = item[0][:, rng.permutation(video.shape[1])]
                yield item

    def answers(self) -> np.ndarray:
        """The model's answer to each row, from the middle window."""

        def items() -> Iterator[tuple[int, list[np.ndarray]]]:
            for name in progress(self.rows_of, "answering", "video"):
                video, future = self._with_futures({name: self.slots.sequence(name, "slots")[:]})[
                    name
                ]
                yield from (
                    (row, self._item(row, video, future, 0.5)) for row in self.rows_of[name]
                )

        answers = np.empty(len(self.targets), object)
        remaining = items()
        while batch := dict(islice(remaining, ANSWER_BATCH)):
            slots, text, is_choice, _ = next(in_batches(iter(batch.values()), len(batch)))
            answers[list(batch)] = self.model.answer_encoded(slots, text, is_choice.tolist())
        return answers


def run_vqa(
    questions_path: Path,
    slots: SequenceStore,
    futures: SequenceStore | None,
    config: VqaConfig,
    run: Run,
    out: Path,
    sees_video: bool = True,
) -> None:
    """Write `model` and `answers.parquet` under `out`, or `skipped.json` with the reason."""
    questions = read_questions(questions_path, compact=True)
    unusable = why_unusable(questions_path)
    questions = questions[questions.episode.isin(slots.names())]  # published slots may lack a video
    with staged(out) as folder:
        if unusable:
            print(f"No question answering: {unusable}")
            write_skipped(folder, unusable, run.curves)
            return

        torch.manual_seed(run.seed)
        slot_shape = slots.sequence(slots.names()[0], "slots").shape[1:]
        model = build_aloe(config.model, questions, slot_shape, sees_video)
        if config.model.normalise:
            model.normaliser.fit(slots.read_many(slots.names("train"), "slots"))
        if model.tracks:
            training = slots.read_many(slots.names("train"), "slots")
            model.tracks.step.fill_(typical_step(training, config.model.stride))
        batches = (
            in_batches(
                QuestionSet(model, questions[questions.split == split], slots, futures).shuffled(
                    run.hardware.cache_mb, run.seed, config.shuffle_slots
                ),
                config.train.batch_size,
            )
            for split in ("train", "validation")
        )
        run.train(model, batches, config.train)
        model.save(folder / "model")

        held_out = questions[questions.split.isin(["test", "unanswered"])]
        with run.hardware.autocast():
            given = QuestionSet(
                model.to(run.hardware.torch_device()), held_out, slots, futures
            ).answers()
        answers = held_out[["scene_index", "question_id", "choice_id"]].assign(given=given)
        answers.to_parquet(folder / "answers.parquet", index=False)
