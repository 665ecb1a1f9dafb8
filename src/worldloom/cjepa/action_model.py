"""What predictors with actions share: their inputs' view, units and shapes."""

from typing import Any

import torch
from torch import Tensor

from worldloom.cjepa.arms import ActionArm
from worldloom.cjepa.config import ActionModelConfig
from worldloom.cjepa.egocentric import View
from worldloom.cjepa.predictor import SavedPredictorConfig, SlotModel
from worldloom.nn.normaliser import Normaliser
from worldloom.nn.whole_batch import place_in_batch
from worldloom.pipeline.errors import WorldloomError
from worldloom.slots.layout import SlotLayout
from worldloom.store.controls import UNSTATED, Controls


class SavedActionModelConfig(ActionModelConfig, SavedPredictorConfig):
    encoder_id: str
    controls: Controls = UNSTATED
    by_place: bool = False  # tokens are patches, and so are never reordered


def trained_on(
    arm: ActionArm, layout: SlotLayout, encoder_id: str, controls: Controls
) -> dict[str, Any]:
    """The fields that the saved config of every predictor with actions has."""
    slots = {"slot_dim": layout.slot_dim, "by_place": layout.by_place, "encoder_id": encoder_id}
    return arm.predictor.model_dump() | slots | {"controls": controls}


def as_first_frame(
    slots: Tensor, proprio: Tensor, actions: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """A history (B, T, ...) as it is given when only its last frame was seen."""
    earlier = torch.zeros_like(actions[:, :-1])
    return (
        slots[:, -1:].expand_as(slots),
        proprio[:, -1:].expand_as(proprio),
        torch.cat([earlier, actions[:, -1:]], 1),
    )


class ActionModel(SlotModel):
    """Frame t's action block is the `frameskip` actions that lead from it to frame t + 1."""

    def __init__(self, config: Any) -> None:
        """The `config` has the fields of `trained_on`."""
        super().__init__(config)
        self.proprio_dim: int = config.controls.proprio_dim
        self.block_dim: int = config.controls.action_dim * config.frameskip
        self.proprio_normaliser = Normaliser(self.proprio_dim)
        self.action_normaliser = Normaliser(self.block_dim)

    @property
    def widest(self) -> int:
        return int(self.config.transformer.mlp_dim)

    def loss_terms(self, slots: Tensor, proprio: Tensor, actions: Tensor) -> dict[str, Tensor]:
        """The loss's terms, for normalised windows."""
        raise NotImplementedError

    def total_loss(self, *windows: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        terms = self.loss_terms(*windows)
        return torch.stack(list(terms.values())).sum(), terms

    def advance(self, slots: Tensor, proprio: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """From a normalised history, the next slots (B, 1, N, D) and proprioception (B, P)."""
        raise NotImplementedError

    def _viewed(
        self, slots: Tensor, proprio: Tensor, actions: Tensor
    ) -> tuple[View | None, tuple[Tensor, ...]]:
        if not self.config.egocentric:
            return None, (slots, proprio, actions)
        now = self.config.history - 1
        view = View(proprio[:, now, :2], actions[:, now], self.config.controls.arena)
        return view, view.enter(slots, proprio, actions)

    def _normalised(self, slots: Tensor, proprio: Tensor, actions: Tensor) -> tuple[Tensor, ...]:
        return (
            self.normaliser(slots),
            self.proprio_normaliser(proprio),
            self.action_normaliser(actions),
        )

    def fit_normalisers(self, slots: Tensor, proprio: Tensor, actions: Tensor) -> None:
        """To sample windows, shaped as for `loss`."""
        slots, proprio, actions = self._viewed(slots, proprio, actions)[1]
        if self.config.normalise:
            self.normaliser.fit([slots.numpy()])
            widest = slots.flatten(0, -2).std(0).max()
            self.normaliser.std.clamp_(min=self.config.scale_floor * widest)
        self.proprio_normaliser.fit([proprio.numpy()])
        self.action_normaliser.fit([actions[:, :-1].numpy()])

    def loss(
        self, slots: Tensor, proprio: Tensor, actions: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """For windows of history + 1 frames: (B, T, N, D), (B, T, P) and blocks (B, T, k A)."""
        past = self.config.history
        parts = [part.clone() for part in (slots, proprio, actions)]
        # A plan starts from one frame, so some windows do too. Batches are in random order.
        start, total = place_in_batch(len(slots))
        short = max(0, round(self.config.single_frame_share * total) - start)
        for part, seen in zip(
            parts,
            as_first_frame(*(p[:short, :past] for p in (slots, proprio, actions))),
            strict=True,
        ):
            part[:short, :past] = seen
        return self.total_loss(*self._normalised(*self._viewed(*parts)[1]))

    def forward(self, slots: Tensor, proprio: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """The next slots (B, 1, N, D) and proprioception (B, 1, P), in the data's own units.

        From slots (B, history, N, D), proprioception (B, history, P) and action blocks
        (B, history, frameskip A), of frames that are `frameskip` steps apart.
        """
        config = self.config
        wanted = [
            (config.history, width) for width in (config.slot_dim, self.proprio_dim, self.block_dim)
        ]
        if [(part.shape[1], part.shape[-1]) for part in (slots, proprio, actions)] != wanted:
            raise WorldloomError(
                f"this predictor has history {config.history}, frameskip {config.frameskip} and "
                f"slots of {config.slot_dim}, which do not fit "
                f"{', '.join(str(tuple(p.shape)) for p in (slots, proprio, actions))}"
            )
        view, seen = self._viewed(slots, proprio, actions)
        slots, proprio = self.advance(*self._normalised(*seen))
        slots = self.normaliser.restore(slots)
        proprio = self.proprio_normaliser.restore(proprio)[:, None]
        return view.leave(slots, proprio) if view else (slots, proprio)
