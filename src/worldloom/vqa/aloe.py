"""ALOE (Ding et al., 2021): one transformer over a video's slots and a question's words.

The paper joins one-hot flags, for the modality and a word's role, to each token before a linear
layer. That adds a learned vector, which is here the layer's bias and a row of `roles`.

TrackTokens and WordGating are our additions, which are off unless the config asks for them.
"""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldloom.data.store.checkpoints import SavedModel
from worldloom.encoders.geometry import CENTRE, PRESENCE
from worldloom.encoders.mirroring import sample_mirrored
from worldloom.pipeline.errors import WorldloomError
from worldloom.training import arguments
from worldloom.training.kernels import on_cpu
from worldloom.training.layers import Normaliser, Transformer, mlp
from worldloom.training.whole_batch import weighted_mean
from worldloom.vqa.config import SavedAloeConfig, TrackConfig

PAD = 0
UNKNOWN = 1
# The columns of an encoded text.
WORD, ROLE = range(2)

MOTION = 5  # numbers for each frame of a track
JOLT = 0.15  # in steps: a change of velocity that stands out from noise
MATCHES = 4  # ways in which a slot can match a text


class TrackTokens(nn.Module):
    """A token holds the object's mean slot, and each frame's presence, centre, speed and jolt.

    Two objects that collide are jolted in the same frame, which one step of attention can find.
    """

    step: Tensor

    def __init__(self, config: TrackConfig, width: int) -> None:
        super().__init__()
        self.config = config
        self.register_buffer("step", torch.ones(()))
        self.embed = nn.Linear(config.frames * MOTION, width, bias=False)

    def forward(self, slots: Tensor) -> tuple[Tensor, Tensor]:
        """Slots (B, T, N, D) to S stretches' means (B, S, N, D) and motion (B, S, N, width)."""
        present = slots[..., PRESENCE, None] > 0.5
        tracked = present[:, 1:] & present[:, :-1]
        velocity = slots[..., CENTRE].diff(dim=1) / self.step
        speed = velocity.norm(dim=-1, keepdim=True) * tracked
        jolt = velocity.diff(dim=1).norm(dim=-1, keepdim=True) * (tracked[:, 1:] & tracked[:, :-1])
        parts = [
            present / 2,
            (slots[..., CENTRE] - 0.5) * present,
            F.pad(torch.tanh(4 * speed) / 2, (0, 0, 0, 0, 1, 0)),
            F.pad(3 * torch.tanh(jolt / JOLT).pow(4), (0, 0, 0, 0, 1, 1)),
        ]
        stretches = -1, self.config.frames
        motion = torch.cat(parts, -1).unflatten(1, stretches).transpose(2, 3).flatten(3)
        frames = present.unflatten(1, stretches).sum(2).clamp(min=1)
        return (slots * present).unflatten(1, stretches).sum(2) / frames, self.embed(motion)


class WordGating(nn.Module):
    """Marks the slots that a text names, by their product with the sum of each role's words.

    Attention can learn the same, but until it has, a balanced question gives it no gradient.
    """

    def __init__(self, words: int, slot_dim: int, width: int) -> None:
        super().__init__()
        self.words = nn.Embedding(words, MATCHES * slot_dim, PAD)
        self.marks = nn.Linear(2 * MATCHES, width, bias=False)
        nn.init.normal_(self.words.weight[PAD + 1 :], std=0.02)

    def forward(self, slots: Tensor, text: Tensor) -> Tensor:
        """Normalised slots (B, S, N, D) and texts (B, L, 2) to (B, S, N, width)."""
        words = self.words(text[..., WORD])
        by_role = torch.stack([1 - text[..., ROLE], text[..., ROLE]], 1).to(words) @ words
        return self.marks(slots @ by_role.view(len(text), 1, 2 * MATCHES, -1).mT)


def words_of(text: str) -> list[str]:
    return text.lower().replace("?", "").split()


class Aloe(SavedModel):
    model_name = "aloe"
    config_type = SavedAloeConfig

    def __init__(self, config: SavedAloeConfig) -> None:
        super().__init__()
        self.config: SavedAloeConfig = config
        width = config.transformer.width
        frames = config.frames
        slots = config.num_slots
        self.tracks = TrackTokens(config.tracks, width) if config.tracks else None
        frames //= config.tracks.frames if config.tracks else 1
        first_word = 1 + (UNKNOWN if config.unknown_word else PAD)
        self._word_ids = {word: index for index, word in enumerate(config.words, first_word)}
        words = first_word + len(config.words)
        self.normaliser = Normaliser(config.slot_dim)
        self.embed_slot = nn.Linear(config.slot_dim, width)
        self.embed_word = nn.Sequential(
            nn.Embedding(words, config.word_dim), nn.Linear(config.word_dim, width)
        )
        self.roles = nn.Parameter(0.1 * torch.randn(2, width))
        text_length = config.question_length + config.choice_length
        self.word_positions = nn.Parameter(0.1 * torch.randn(text_length, width))
        shapes = [(frames, 1), (1, slots)] if config.factored_positions else [(frames, slots)]
        self.slot_positions = nn.ParameterList(0.1 * torch.randn(*s, width) for s in shapes)
        self.summary = nn.Parameter(torch.zeros(width))
        self.transformer = Transformer(config.transformer)
        self.answer_head = mlp(width, config.head_dim, max(1, len(config.answers)))
        self.choice_head = mlp(width, config.head_dim, 1)
        self.gating = None
        if config.word_gating and config.sees_video:
            self.gating = WordGating(words, config.slot_dim, width)

    def _ids(self, text: str, length: int) -> list[int]:
        words = words_of(text)
        if len(words) > length:
            raise WorldloomError(
                f"{text!r} has {len(words)} words, and this ALOE reads {length} in its place"
            )
        unknown = [word for word in words if word not in self._word_ids]
        if unknown and not self.config.unknown_word:
            raise WorldloomError(
                f"{text!r} has the word {unknown[0]!r}, which this ALOE does not know. Its "
                "config.words lists those that it does"
            )
        return [self._word_ids.get(word, UNKNOWN) for word in words] + [PAD] * (length - len(words))

    def encode(self, question: str, choice: str = "") -> np.ndarray:
        """(L, 2) word ids and roles: the padded question, and then the padded choice.

        A question without a choice may fill all L places, and has the role that a choice has.
        """
        length = len(self.word_positions)
        first = self.config.question_length if choice else 0
        ids = self._ids(question if choice else "", first)
        ids += self._ids(choice or question, length - first)
        return np.stack([ids, np.arange(length) >= first], 1).astype(np.int16)

    def forward(self, slots: Tensor, text: Tensor) -> tuple[Tensor, Tensor]:
        """Slots (B, frames, N, D) and texts (B, L, 2) to logits: answers (B, A), choices (B,)."""
        used = (text[..., WORD] != PAD).any(0) if on_cpu(text) else slice(None)
        text = text[:, used].long()
        words = self.embed_word(text[..., WORD]) + self.word_positions[used]
        tokens = [
            self.summary.expand(len(text), 1, -1),
            words + F.embedding(text[..., ROLE], self.roles),
        ]
        if self.config.sees_video:
            slots, motion = self.tracks(slots) if self.tracks else (slots, 0)
            slots = self.normaliser(slots)
            seen = self.embed_slot(slots) + motion + sum(self.slot_positions)
            if self.gating:
                seen = seen + self.gating(slots, text)
            tokens.insert(1, seen.flatten(1, 2))
        sequence = torch.cat(tokens, 1)
        allowed = F.pad(text[..., WORD] != PAD, (sequence.shape[1] - text.shape[1], 0), value=True)
        summary = self.transformer(sequence, allowed[:, None, None], slice(0, 1))[:, 0]
        return self.answer_head(summary).float(), self.choice_head(summary)[:, 0].float()

    def loss(
        self, slots: Tensor, text: Tensor, is_choice: Tensor, target: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Cross-entropy on descriptive rows plus binary cross-entropy on choice rows, each a mean.

        `target` (B,) is an answer's index, or for a choice whether it is correct.
        """
        if self.config.tracks and self.config.sees_video:
            slots = sample_mirrored(slots, self.config.tracks.mirror)
        answers, choices = self(slots, text)
        by_answer = F.cross_entropy(
            answers, torch.where(is_choice, -1, target), reduction="none", ignore_index=-1
        )
        by_choice = F.binary_cross_entropy_with_logits(choices, target.float(), reduction="none")
        descriptive = weighted_mean(by_answer, ~is_choice)
        choice = weighted_mean(by_choice, is_choice)
        wrong = torch.where(is_choice, choices > 0, answers.argmax(1)) != target
        logs = {"descriptive": descriptive, "choice": choice, "error": wrong.float().mean()}
        return descriptive + choice, logs

    @torch.no_grad()
    def answer_encoded(self, slots: Tensor, text: Tensor, is_choice: Sequence[bool]) -> list[str]:
        """An answer for each descriptive row, and "correct" or "wrong" for each choice row."""
        answers, choices = self(slots.to(self.summary), text.to(self.summary.device))
        rows = zip(is_choice, answers.argmax(1).tolist(), choices.tolist(), strict=True)
        return [
            ("correct" if logit > 0 else "wrong") if choice else self.config.answers[best]
            for choice, best, logit in rows
        ]

    @torch.no_grad()
    @arguments.checked(
        slots=arguments.floats("T", "config.num_slots", "config.slot_dim"),
        question=arguments.text,
        choice=arguments.text,
    )
    def answer(self, slots: Tensor | np.ndarray, question: str, choice: str = "") -> str:
        """Answer about a video's slots (T, N, D), or judge `choice` "correct" or "wrong"."""
        window = torch.as_tensor(slots)[self.window(len(slots), 0.5)]
        text = torch.from_numpy(self.encode(question, choice))
        return self.answer_encoded(window[None], text[None], [bool(choice)])[0]

    def window(self, length: int, phase: float) -> np.ndarray:
        """The frames read from a video of `length`. `phase` in [0, 1) picks among the starts."""
        config = self.config
        frames = np.arange(config.frames)
        if length < config.span and not config.pads_videos:
            if length == config.frames:
                return frames
            raise WorldloomError(
                f"the video has {length} frames, and this ALOE reads {config.frames} that are "
                f"{config.stride} apart. Give at least {config.span}, or just those {config.frames}"
            )
        start = int(phase * max(0, length - config.span + 1))
        return np.minimum(start + frames * config.stride, length - 1)
