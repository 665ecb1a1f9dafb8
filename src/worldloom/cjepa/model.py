"""The C-JEPA predictor: a bidirectional transformer that fills in masked and future slots."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from worldloom.cjepa.config import MaskConfig, PredictorConfig
from worldloom.cjepa.masking import sample_masks
from worldloom.data.store.checkpoints import SavedModel
from worldloom.pipeline.errors import WorldloomError
from worldloom.training.layers import Normaliser, Transformer
from worldloom.training.whole_batch import weighted_mean


class SavedPredictorConfig(PredictorConfig):
    slot_dim: PositiveInt
    mask: MaskConfig


class SlotModel(SavedModel):
    def __init__(self, config: Any) -> None:
        """The `config` is a WindowConfig with a `slot_dim`."""
        super().__init__()
        self.config = config
        self.normaliser = Normaliser(config.slot_dim)


class SlotPredictor(SlotModel):
    """Called on slots (B, history, N, D), `frameskip` frames apart, it gives (B, future, N, D).

    A second argument (B, history, N) says which of the slots it may not see.
    """

    def fit_scales(self, videos: Callable[[], Iterable[np.ndarray]]) -> None:
        """`videos()` reads the training slots, each (T, N, D)."""
        if self.config.normalise:
            self.normaliser.fit(videos())

    def loss_terms(self, window: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """For slots (B, history + future, N, D): the normalised future, and the loss's terms."""
        raise NotImplementedError

    def loss(self, window: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        terms = self.loss_terms(window)[1]
        return torch.stack(list(terms.values())).sum(), terms

    @torch.no_grad()
    def rollout(self, slots: Tensor | np.ndarray, frames: int) -> Tensor:
        """The `frames` frames (..., frames, N, D) that follow consecutive slots (..., T, N, D).

        With frameskip k, each of the k interleaved streams of frames is rolled out by itself.
        """
        slots = torch.as_tensor(slots).to(self.normaliser.mean)
        past = self.config.history
        skip = self.config.frameskip
        span = self.config.history_span
        if slots.ndim < 3 or slots.shape[-3] < span or slots.shape[-1] != self.config.slot_dim:
            raise WorldloomError(
                f"rollout needs slots shaped (..., at least {span} frames, slots, "
                f"{self.config.slot_dim}), not {tuple(slots.shape)}"
            )
        recent = slots[..., -span:, :, :].reshape(-1, past, skip, *slots.shape[-2:])
        streams = recent.transpose(1, 2).flatten(0, 1)
        while (streams.shape[1] - past) * skip < frames:
            streams = torch.cat([streams, self(streams[:, -past:])], 1)
        interleaved = streams[:, past:].unflatten(0, (-1, skip)).transpose(1, 2).flatten(1, 2)
        return interleaved[:, :frames].reshape(*slots.shape[:-3], frames, *slots.shape[-2:])


class SlotFiller(SlotModel):
    """What C-JEPA's predictors with and without actions share.

    There is no code for a slot's index, so permuting the slots permutes the output.
    """

    def __init__(self, config: SavedPredictorConfig) -> None:
        super().__init__(config)
        slot_dim, width = config.slot_dim, config.transformer.width
        self.embed = nn.Identity() if slot_dim == width else nn.Linear(slot_dim, width)
        self.anchor = nn.Linear(slot_dim, width)
        self.mask_token = nn.Parameter(0.02 * torch.randn(width))
        self.temporal_embedding = nn.Parameter(
            torch.randn(config.history + config.future, 1, width)
        )
        self.transformer = Transformer(config.transformer)
        self.head = nn.Linear(width, slot_dim)
        if config.residual:
            nn.init.zeros_(self.head.weight)
            nn.init.zeros_(self.head.bias)

    def tokens(self, history: Tensor, masked: Tensor) -> Tensor:
        """The transformer's input (B, history + future, N, width), from normalised slots.

        A token is its frame's temporal embedding, plus its slot if that is visible. If it is masked
        or future, φ(the object's first slot) + mask token stands for the slot.
        `history` is (B, history, N, D), `masked` (B, history, N).
        """
        query = self.anchor(history[:, :1]) + self.mask_token
        past = torch.where(masked[..., None], query, self.embed(history))
        return (
            torch.cat([past, query.expand(-1, self.config.future, -1, -1)], 1)
            + self.temporal_embedding
        )

    def decoded(self, states: Tensor, history: Tensor, masked: Tensor, first: int) -> Tensor:
        """Normalised slots for the window's frames from `first` on, from their tokens' `states`."""
        filled = self.head(states).unflatten(1, (-1, history.shape[2])).float()
        if not self.config.residual:
            return filled
        times = torch.arange(len(self.temporal_embedding), device=masked.device)
        seen_at = (~masked * times[: masked.shape[1], None]).cummax(1).values
        last_seen = seen_at[:, times[first:].clamp(max=masked.shape[1] - 1)]
        return filled + history.take_along_dim(last_seen[..., None], 1)

    def slot_loss_terms(
        self, filled: Tensor, window: Tensor, masked: Tensor, first: int
    ) -> dict[str, Tensor]:
        """MSE on the masked `history` and on the `future`."""
        errors = (filled - window[:, first:]).square().mean(-1)
        past = self.config.history
        earlier = errors[:, : past - first]
        if self.config.mask.count == "up_to":
            history = weighted_mean(earlier, masked[:, first:])
        else:  # every row has as many
            history = (earlier * masked[:, first:]).sum() / masked.sum().clamp(min=1)
        return {"history": history, "future": errors[:, past - first :].mean()}


class Predictor(SlotFiller, SlotPredictor):
    model_name = "cjepa_predictor"
    config_type = SavedPredictorConfig

    def _fill(self, history: Tensor, masked: Tensor, first: int) -> Tensor:
        tokens = self.tokens(history, masked).flatten(1, 2)
        states = self.transformer(tokens, outputs=slice(first * history.shape[2], None))
        return self.decoded(states, history, masked, first)

    def loss_terms(self, window: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """MSE on the masked history, and MSE on the future."""
        window = self.normaliser(window)
        past = self.config.history
        masked = sample_masks(self.config.mask, len(window), past, window.shape[2], window.device)
        first = 1 if self.config.mask.num_slots else past
        filled = self._fill(window[:, :past], masked, first)
        return filled[:, past - first :], self.slot_loss_terms(filled, window, masked, first)

    def forward(self, history: Tensor, masked: Tensor | None = None) -> Tensor:
        if masked is None:
            masked = history.new_zeros(history.shape[:3], dtype=torch.bool)
        future = self._fill(self.normaliser(history), masked, self.config.history)
        return self.normaliser.restore(future)
