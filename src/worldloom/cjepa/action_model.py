"""C-JEPA with actions and proprioception, and what all predictors with actions share.

Pushing is the same everywhere and in every direction, and from here the predictor need not learn
that. It needs geometric slots, which start with a position and a direction in frame widths.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldloom.cjepa.config import ActionArm, ActionModelConfig
from worldloom.cjepa.masking import sample_masks
from worldloom.cjepa.model import SavedPredictorConfig, SlotFiller, SlotModel
from worldloom.data.store.controls import UNSTATED, Controls
from worldloom.encoders.config import SlotLayout
from worldloom.pipeline.errors import WorldloomError
from worldloom.training.layers import Normaliser
from worldloom.training.whole_batch import place_in_batch


def _turned(vectors: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Pairs of x and y (B, ..., 2 k), turned by each row's angle (B,).

    Not as complex numbers, whose conjugates MPS has got wrong in silence (pytorch#184379).
    """
    x, y = vectors.unflatten(-1, (-1, 2)).unbind(-1)
    cos, sin = (part.view(-1, *[1] * (x.ndim - 1)) for part in (cos, sin))
    return torch.stack([x * cos - y * sin, x * sin + y * cos], -1).flatten(-2)


class View:
    def __init__(self, position: Tensor, actions: Tensor, arena: float) -> None:
        """From the agent's `position` (B, 2) in an `arena` so wide, and its `actions` (B, 2 k)."""
        x, y = actions.unflatten(1, (-1, 2)).sum(1).unbind(1)
        x = x + ((x == 0) & (y == 0))  # an agent that stays still is not turned
        length = x.hypot(y)
        self.turn, self.back = (x / length, -y / length), (x / length, y / length)
        self.proprio_origin = torch.nn.functional.pad(position, (0, 2))[:, None]
        self.slot_origin = torch.nn.functional.pad(position / arena - 0.5, (0, 2))[:, None, None]

    def enter(
        self, slots: Tensor, proprio: Tensor, actions: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Slots (B, T, N, D), proprioception (B, T, 4) and actions (B, T, 2 k)."""
        slots = torch.cat(
            [_turned(slots[..., :4] - self.slot_origin, *self.turn), slots[..., 4:]], -1
        )
        proprio = _turned(proprio - self.proprio_origin, *self.turn)
        return slots, proprio, _turned(actions, *self.turn)

    def leave(self, slots: Tensor, proprio: Tensor) -> tuple[Tensor, Tensor]:
        poses = _turned(slots[..., :4], *self.back) + self.slot_origin
        proprio = _turned(proprio, *self.back) + self.proprio_origin
        return torch.cat([poses, slots[..., 4:]], -1), proprio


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


class ActionPredictor(SlotFiller, ActionModel):
    model_name = "cjepa_action_predictor"
    config_type = SavedActionModelConfig

    def __init__(self, config: SavedActionModelConfig) -> None:
        super().__init__(config)
        width = config.transformer.width
        self.embed_proprio = nn.Linear(self.proprio_dim, width)
        self.embed_action = nn.Linear(self.block_dim, width)
        self.proprio_query = (
            nn.Parameter(0.02 * torch.randn(width)) if config.conditioning == "tokens" else None
        )
        self.proprio_head = nn.Linear(width, self.proprio_dim)

    def _fill(
        self, slots: Tensor, proprio: Tensor, actions: Tensor, masked: Tensor, first: int
    ) -> tuple[Tensor, Tensor]:
        """From a normalised history: slots from frame `first` on, and the next proprioception."""
        tokens = self.tokens(slots, masked)
        count = slots.shape[2]
        given = torch.stack([self.embed_proprio(proprio), self.embed_action(actions)], 2)
        if self.proprio_query is None:
            # Concatenating to a slot and then embedding is the same as adding the embeddings.
            joined = tokens + torch.cat([given, given[:, -1:]], 1).sum(2, keepdim=True)
            states = self.transformer(joined.flatten(1, 2), outputs=slice(first * count, None))
            summary = states[:, -count:].mean(1)
        else:
            given = (given + self.temporal_embedding[:-1]).flatten(1, 2)
            query = (self.proprio_query + self.temporal_embedding[-1]).expand(len(slots), -1, -1)
            sequence = torch.cat([given, tokens.flatten(1, 2), query], 1)
            states = self.transformer(sequence, outputs=slice(given.shape[1] + first * count, None))
            states, summary = states[:, :-1], states[:, -1]
        with torch.autocast(slots.device.type, enabled=False):
            return self.decoded(states.float(), slots, masked, first), self.proprio_head(
                summary.float()
            )

    def loss_terms(self, slots: Tensor, proprio: Tensor, actions: Tensor) -> dict[str, Tensor]:
        """MSE on masked history, on the next slots and on the next proprioception."""
        past = self.config.history
        masked = sample_masks(self.config.mask, len(slots), past, slots.shape[2], slots.device)
        first = 1 if self.config.mask.num_slots else past
        filled, next_proprio = self._fill(
            slots[:, :past], proprio[:, :past], actions[:, :past], masked, first
        )
        terms = self.slot_loss_terms(filled, slots, masked, first)
        return terms | {"proprio": F.mse_loss(next_proprio, proprio[:, past])}

    def advance(self, slots: Tensor, proprio: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        nothing = slots.new_zeros(slots.shape[:3], dtype=torch.bool)
        return self._fill(slots, proprio, actions, nothing, self.config.history)


def new_action_predictor(
    arm: ActionArm, layout: SlotLayout, encoder_id: str, controls: Controls
) -> ActionPredictor:
    shape = trained_on(arm, layout, encoder_id, controls)
    return ActionPredictor(SavedActionModelConfig(**shape, mask=arm.mask))
