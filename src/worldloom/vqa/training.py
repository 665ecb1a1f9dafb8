"""Training ALOE on a question table, and answering the held-out questions."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch

from worldloom.data.store.folders import staged
from worldloom.data.store.questions import DESCRIPTIVE_CHOICE, read_questions
from worldloom.data.store.sequences import Joined, SequenceStore
from worldloom.encoders.geometry import typical_step
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.progress import progress
from worldloom.training.fine_tuning import start_from
from worldloom.training.init import Checkpoint
from worldloom.training.loop import Run
from worldloom.training.sampling import Arrays, Sampler, in_epochs, step_rng
from worldloom.training.windows import Episodes
from worldloom.vqa.aloe import Aloe, words_of
from worldloom.vqa.config import AloeConfig, SavedAloeConfig, VqaConfig

ANSWER_BATCH = 256
PHASES = 1 << 30  # a window's place in its video is drawn as a whole number below this
# What a model keeps of its checkpoint, whatever the questions that it is then given.
KEPT = ("words", "answers", "question_length", "choice_length", "unknown_word", "pads_videos")


def build_aloe(
    config: AloeConfig, questions: pd.DataFrame, slot_shape: tuple[int, ...], sees_video: bool
) -> Aloe:
    """An untrained model for the words of all the questions, and the training answers."""
    training = questions[questions.split == "train"]
    texts = {*questions.question.unique(), *questions.choice.unique()}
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


class QuestionSet(Sampler):
    """Rows of the question table as ALOE's inputs.

    A predictive question's window moves later by the length of the rollout in `futures`. The other
    types, and all of them without `futures`, see observed slots only. An epoch repeats the rows of
    a rare type until they are about `least_share` of the table.
    """

    def __init__(
        self,
        model: Aloe,
        table: pd.DataFrame,
        slots: SequenceStore,
        futures: SequenceStore | None,
        shuffle_slots: bool = False,
        least_share: float = 0,
    ) -> None:
        self.model = model
        self.shuffle_slots = shuffle_slots
        self.episode_of, found = pd.factorize(table.episode)
        names = list(found)
        stores = filter(None, (slots, futures)) if model.config.sees_video else ()
        self.videos = self.sources = [Episodes(Joined(own), names, ["slots"]) for own in stores]
        self.episodes = len(names)
        by_text = table[["question", "choice"]].groupby(["question", "choice"], sort=False)
        self.text_of = by_text.ngroup().to_numpy()
        texts = by_text.head(1).itertuples(index=False)
        self.texts = np.stack([model.encode(*text) for text in texts])
        self.is_choice = (table.choice_id != DESCRIPTIVE_CHOICE).to_numpy()
        self.is_predictive = (table.question_type == "predictive").to_numpy()
        answer_index = pd.Index(model.config.answers).get_indexer(table.answer)
        self.targets = np.where(self.is_choice, table.answer == "correct", answer_index)
        of_its_type = table.groupby("question_type").question_type.transform("size").to_numpy()
        repeats = np.maximum(1, least_share * len(table) // of_its_type).astype(int)
        self.epoch = np.repeat(np.arange(len(table)), repeats)

    def _windows(self, rows: np.ndarray, phases: np.ndarray) -> np.ndarray:
        """The slots (B, frames, N, D) that the rows read. Without video there are no frames."""
        config = self.model.config
        if not self.videos:
            return np.zeros((len(rows), 0, config.num_slots, config.slot_dim), np.float32)
        observed, *futures = self.videos
        episodes = self.episode_of[rows]
        lengths = observed.lengths("slots")[episodes, None]
        frames = np.stack(list(map(self.model.window, lengths[:, 0].tolist(), phases.tolist())))
        (later,) = np.nonzero(self.is_predictive[rows] & bool(futures))
        if len(later):
            frames[later] += futures[0].lengths("slots")[episodes[later], None]
        windows = observed.take("slots", episodes, np.minimum(frames, lengths - 1))
        samples, places = np.nonzero(frames >= lengths)
        if len(samples):
            beyond = (frames - lengths)[samples, places, None]
            windows[samples, places] = futures[0].take("slots", episodes[samples], beyond)[:, 0]
        return windows

    def choose(self, seed: int, step: int, size: int) -> np.ndarray:
        """Each question's episode and row, the phase of its window, and the order of its slots."""
        rows = self.epoch[in_epochs(len(self.epoch), seed, step, size)]
        rng = step_rng(seed, step)
        orders = rng.random((size, self.model.config.num_slots)).argsort(1)
        return np.column_stack(
            [self.episode_of[rows], rows, rng.integers(PHASES, size=size), orders]
        )

    def load(self, chosen: np.ndarray) -> Arrays:
        rows = chosen[:, 1]
        windows = self._windows(rows, chosen[:, 2] / PHASES)
        if self.shuffle_slots:
            for window, order in zip(windows, chosen[:, 3:], strict=True):
                window[:] = window[:, order]
        return windows, self.texts[self.text_of[rows]], self.is_choice[rows], self.targets[rows]

    def answers(self) -> np.ndarray:
        """The model's answer to each row, from the middle window."""
        answers = np.empty(len(self.targets), object)
        for start in progress(range(0, len(answers), ANSWER_BATCH), "answering", "batch"):
            rows = np.arange(start, min(start + ANSWER_BATCH, len(answers)))
            slots = torch.from_numpy(self._windows(rows, np.full(len(rows), 0.5)))
            text = torch.from_numpy(self.texts[self.text_of[rows]])
            answers[rows] = self.model.answer_encoded(slots, text, self.is_choice[rows].tolist())
        return answers


def _require_fit(
    model: Aloe, init: Checkpoint, questions: pd.DataFrame, slots: SequenceStore
) -> None:
    """Before any training, refuse data that the checkpoint cannot read or give the answers to."""
    config = model.config
    taught = questions[(questions.split == "train") & (questions.choice_id == DESCRIPTIVE_CHOICE)]
    try:
        for text in questions[["question", "choice"]].drop_duplicates().itertuples(index=False):
            model.encode(*text)
        if unknown := set(taught.answer) - set(config.answers):
            raise WorldloomError(f"{min(unknown)!r} is not among its answers")
        for name in () if config.pads_videos else questions.episode.unique():
            if (length := len(slots.sequence(name, "slots"))) < config.span:
                raise WorldloomError(f"{name} has {length} frames, and it needs {config.span}")
    except WorldloomError as error:
        raise WorldloomError(
            f"{init.path} does not fit this data: {error}. Without `init`, a new ALOE is trained"
        ) from None


def _starting_model(
    config: VqaConfig, questions: pd.DataFrame, slots: SequenceStore, sees_video: bool
) -> Aloe:
    slot_shape = slots.sequence(slots.names()[0], "slots").shape[1:]
    model = build_aloe(config.model, questions, slot_shape, sees_video)
    if init := config.train.init:
        stored = SavedAloeConfig.model_validate(init.stored.config)
        model = Aloe(model.config.model_copy(update={key: getattr(stored, key) for key in KEPT}))
        start_from(config.train, model)
        _require_fit(model, init, questions, slots)
        return model
    if config.model.normalise and sees_video:
        model.normaliser.fit(slots.read_many(slots.names("train"), "slots"))
    if model.tracks and sees_video:
        training = slots.read_many(slots.names("train"), "slots")
        model.tracks.step.fill_(typical_step(training, config.model.stride))
    return model


def run_vqa(
    questions_path: Path,
    slots: SequenceStore,
    futures: SequenceStore | None,
    config: VqaConfig,
    run: Run,
    out: Path,
    sees_video: bool = True,
) -> None:
    """Write `model` and `answers.parquet` under `out`."""
    questions = read_questions(questions_path, compact=True)
    questions = questions[questions.episode.isin(slots.names())]  # published slots may lack a video
    with staged(out) as folder:
        torch.manual_seed(run.seed)
        model = _starting_model(config, questions, slots, sees_video)
        samplers = (
            QuestionSet(
                model,
                questions[questions.split == split],
                slots,
                futures,
                config.shuffle_slots,
                config.least_type_share,
            )
            for split in ("train", "validation")
        )
        run.train(model, samplers, config.train)
        model.save(folder / "model", run.seen)

        held_out = questions[questions.split.isin(["test", "unanswered"])]
        with run.hardware.autocast():
            given = QuestionSet(
                model.to(run.hardware.torch_device()), held_out, slots, futures
            ).answers()
        answers = held_out[["scene_index", "question_id", "choice_id"]].assign(given=given)
        answers.to_parquet(folder / "answers.parquet", index=False)
