"""The C-JEPA predictor: a bidirectional transformer that fills in hidden and future slots."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from worldloom.cjepa.config import MaskConfig, PredictorConfig
from worldloom.cjepa.masking import draw_masks
from worldloom.nn.data_parallel import by_rows
from worldloom.nn.layers import Transformer
from worldloom.nn.normaliser import Normaliser
from worldloom.pipeline.errors import WorldloomError
from worldloom.store.checkpoints import SavedModel


class SavedPredictorConfig(PredictorConfig):
    slot_dim: PositiveInt
    mask: MaskConfig


class SlotModel(SavedModel):
    def __init__(self, config: SavedPredictorConfig) -> None:
        super().__init__()
        self.config = config
        self.normaliser = Normaliser(config.slot_dim)


class SlotPredictor(SlotModel):
    """Called on slots (B, history, N, D), `frameskip` frames apart, it gives (B, future, N, D).

    A second argument (B, history, N) says which of the slots it may not see.
    """

    config: SavedPredictorConfig

    def fit_scales(self, videos: Callable[[], Iterable[np.ndarray]]) -> None:
        """`videos()` reads the training slots, each (T, N, D)."""
        if self.config.normalise:
            self.normaliser.fit(videos())

    def errors(self, window: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """For slots (B, history + future, N, D): the normalised future, and the loss's terms."""
        raise NotImplementedError

    def loss(self, window: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        terms = self.errors(window)[1]
        return torch.stack(list(terms.values())).sum(), terms

    @torch.no_grad()
    def rollout(self, slots: Tensor | np.ndarray, frames: int) -> Tensor:
        """The `frames` frames (..., frames, N, D) that follow consecutive slots (..., T, N, D).

        With frameskip k, each of the k interleaved streams of frames is rolled out by itself.
        """
        slots = torch.as_tensor(slots).to(self.normaliser.mean)
        past, skip, span = self.config.history, self.config.frameskip, self.config.history_span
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
        self.time_codes = nn.Parameter(torch.randn(config.history + config.future, 1, width))
        self.transformer = Transformer(config.transformer)
        self.head = nn.Linear(width, slot_dim)
        if config.residual:
            nn.init.zeros_(self.head.weight)
            nn.init.zeros_(self.head.bias)

    def tokens(self, history: Tensor, hidden: Tensor) -> Tensor:
        """The transformer's input (B, history + future, N, width), from normalised slots.

        A visible token is slot + time code. A hidden or future one is φ(the object's first slot)
        + mask token + time code. `history` is (B, history, N, D), `hidden` (B, history, N).
        """
        query = self.anchor(history[:, :1]) + self.mask_token
        past = torch.where(hidden[..., None], query, self.embed(history))
        return torch.cat([past, query.expand(-1, self.config.future, -1, -1)], 1) + self.time_codes

    def decoded(self, states: Tensor, history: Tensor, hidden: Tensor, first: int) -> Tensor:
        """Normalised slots for the window's frames from `first` on, from their tokens' `states`."""
        filled = self.head(states).unflatten(1, (-1, history.shape[2])).float()
        if not self.config.residual:
            return filled
        times = torch.arange(len(self.time_codes), device=hidden.device)
        seen_at = (~hidden * times[: hidden.shape[1], None]).cummax(1).values
        last_seen = seen_at[:, times[first:].clamp(max=hidden.shape[1] - 1)]
        return filled + history.take_along_dim(last_seen[..., None], 1)

    def slot_errors(
        self, filled: Tensor, window: Tensor, hidden: Tensor, first: int
    ) -> dict[str, Tensor]:
        """MSE on the hidden `history` and on the `future`."""
        errors, past = (filled - window[:, first:]).square().mean(-1), self.config.history
        history = (errors[:, : past - first] * hidden[:, first:]).sum() / hidden.sum().clamp(min=1)
        return {"history": history, "future": errors[:, past - first :].mean()}


class Predictor(SlotFiller, SlotPredictor):
    model_name = "cjepa_predictor"
    config_type = SavedPredictorConfig

    def _fill(self, history: Tensor, hidden: Tensor, first: int) -> Tensor:
        tokens = self.tokens(history, hidden).flatten(1, 2)
        states = self.transformer(tokens, outputs=slice(first * history.shape[2], None))
        return self.decoded(states, history, hidden, first)

    def errors(self, window: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """MSE on the hidden history, and MSE on the future."""
        window, past = self.normaliser(window), self.config.history
        hidden = draw_masks(self.config.mask, len(window), past, window.shape[2]).to(window.device)
        first = 1 if self.config.mask.num_slots else past
        filled = by_rows(partial(self._fill, first=first), window[:, :past], hidden)
        return filled[:, past - first :], self.slot_errors(filled, window, hidden, first)

    def forward(self, history: Tensor, hidden: Tensor | None = None) -> Tensor:
        if hidden is None:
            hidden = history.new_zeros(history.shape[:3], dtype=torch.bool)
        future = self._fill(self.normaliser(history), hidden, self.config.history)
        return self.normaliser.restore(future)
