"""C-JEPA with actions and proprioception, which are never masked."""

from math import ceil

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldloom.cjepa.config import ActionCjepaArm, ActionCjepaConfig
from worldloom.cjepa.loss import proprio_loss
from worldloom.cjepa.model import MaskedTransformer
from worldloom.data.store.controls import Controls
from worldloom.encoders.config import SlotLayout
from worldloom.predictors.actions import ActionModel, nearest_input
from worldloom.predictors.base import Terms
from worldloom.predictors.slot_code import SlotCode


class ActionCjepa(MaskedTransformer, ActionModel):
    """From a history and its actions, to the next slots and proprioception.

    By `conditioning`, a frame's embedded proprioception and action block are:

    - `slots`, as released: two more slots. So proprioception is predicted as its embedding.
      The released slots are as wide as the transformer, and narrower ones are repeated to fill it.
    - `tokens`, ours: two tokens with no anchor. A learned query predicts proprioception's values.
    - `concatenated`, the paper's ablation: joined to every slot.
    """

    model_name = "cjepa_action_predictor"
    config_type = ActionCjepaConfig

    def __init__(self, config: ActionCjepaConfig) -> None:
        as_slots, width = config.conditioning == "slots", config.transformer.width
        width = max(width, config.slot_dim) if as_slots else width
        super().__init__(config.model_copy(update={"slot_dim": width}) if as_slots else config)
        self.config, self.normaliser = config, SlotCode(config.slot_dim)
        self.as_slots = as_slots
        self.embed_proprio = nn.Linear(self.proprio_dim, width)
        self.embed_action = nn.Linear(self.block_dim, width)
        if config.conditioning == "tokens":
            self.proprio_query = nn.Parameter(0.02 * torch.randn(width))
        if not self.as_slots:
            self.proprio_head = nn.Linear(width, self.proprio_dim)

    def _embedded(self, proprio: Tensor) -> Tensor:
        with torch.autocast(proprio.device.type, enabled=False):  # it is a target, and in the cost
            return self.embed_proprio(proprio)

    def _joined(self, slots: Tensor, embedded: Tensor, actions: Tensor) -> Tensor:
        """(B, T, N + 2, width): each frame's slots, `embedded` proprioception, and actions."""
        extra = torch.stack([embedded, self.embed_action(actions).to(embedded)], 2)
        width = extra.shape[3]
        return torch.cat([slots.tile(ceil(width / slots.shape[3]))[..., :width], extra], 2)

    def _parted(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The slots and the embedded proprioception, of tokens laid out as by `_joined`."""
        return tokens[:, :, :-2, : self.config.slot_dim], tokens[:, :, -2]

    def decoded(self, states: Tensor, history: Tensor, masked: Tensor, first: int) -> Tensor:
        # Through a residual output, the loss would shrink the embedding of whatever changes.
        return super().decoded(states, history.detach(), masked, first)

    def _fill_values(
        self, slots: Tensor, proprio: Tensor, actions: Tensor, masked: Tensor, first: int
    ) -> tuple[Tensor, Tensor]:
        """By `tokens` or `concatenated`: slots from frame `first` on, and the next proprio."""
        tokens = self.tokens(slots, masked)
        frames, count = slots.shape[1:3]
        given = torch.stack([self.embed_proprio(proprio), self.embed_action(actions)], 2)
        if self.config.conditioning == "concatenated":
            # Concatenating to a slot and then embedding is the same as adding the embeddings.
            joined = tokens + torch.cat([given, given[:, -1:]], 1).sum(2, keepdim=True)
            states = self.transformer(joined.flatten(1, 2), outputs=slice(first * count, None))
            summary = states[:, -count:].mean(1)
        else:
            given = (given + self.temporal_embedding[-frames - 1 : -1]).flatten(1, 2)
            query = (self.proprio_query + self.temporal_embedding[-1]).expand(len(slots), -1, -1)
            sequence = torch.cat([given, tokens.flatten(1, 2), query], 1)
            states = self.transformer(sequence, outputs=slice(given.shape[1] + first * count, None))
            states, summary = states[:, :-1], states[:, -1]
        with torch.autocast(slots.device.type, enabled=False):
            filled = self.decoded(states.float(), slots, masked, first)
            return filled, self.proprio_head(summary.float())

    def loss(self, slots: Tensor, proprio: Tensor, actions: Tensor) -> tuple[Tensor, Terms]:
        """For windows of history + 1 frames. A slot that is all zeros throughout is never hidden.

        A mask on it is easy to see, so the model would learn that an object is masked whenever no
        empty slot is. In planning, where nothing is masked, it would then distrust what it sees.
        """
        past, given = self.config.history, slots
        slots, proprio, actions = self._for_training(slots, proprio, actions)
        masked, first = self.training_mask(slots)
        hidden = masked & (given != 0).any(3).any(1, keepdim=True)
        if self.as_slots:
            joined = self._joined(slots, self._embedded(proprio), actions)
            found = self._fill(joined[:, :past], F.pad(hidden, (0, 2)), first)
            filled, embedded = self._parted(found)
            predicted, true = embedded[:, -1], joined[:, -1, -2].detach()
        else:
            history = slots[:, :past], proprio[:, :past], actions[:, :past]
            filled, predicted = self._fill_values(*history, hidden, first)
            true = proprio[:, past]
        loss, terms = self.slot_loss(filled, slots, masked, first)
        terms["proprio"] = proprio_loss(predicted, true)
        return loss + terms["proprio"], terms

    def advance(self, slots: Tensor, proprio: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        frames = slots.shape[1]
        if self.as_slots:
            found = self._fill(self._joined(slots, self._embedded(proprio), actions), None, frames)
            slots, embedded = self._parted(found)
            return slots, nearest_input(self.embed_proprio, embedded[:, 0])
        nothing = slots.new_zeros(slots.shape[:3], dtype=torch.bool)
        return self._fill_values(slots, proprio, actions, nothing, frames)

    # ---- With `keeps_embedding`, a rollout never turns proprioception back into values.

    @property
    def keeps_embedding(self) -> bool:
        """An egocentric view turns at each step, and an embedding cannot be turned."""
        return self.as_slots and not self.config.egocentric

    def embedding_of(self, proprio: Tensor) -> Tensor:
        """(..., width), for proprioception (..., P) in the data's own units."""
        return self._embedded(self.proprio_normaliser(proprio))

    def proprio_of(self, embedded: Tensor) -> Tensor:
        """The proprioception whose embedding is nearest."""
        return self.proprio_normaliser.restore(nearest_input(self.embed_proprio, embedded))

    def as_tokens(self, slots: Tensor, embedded: Tensor, actions: Tensor) -> Tensor:
        """(B, T, N + 2, width), from slots and action blocks in the data's own units."""
        return self._joined(self.normaliser(slots), embedded, self.action_normaliser(actions))

    def fill(self, tokens: Tensor, masked: Tensor | None = None) -> Tensor:
        """The form that trains: all frames (B, T + 1, N + 2, width), for `masked` (B, T, N + 2)."""
        return self._fill(tokens, masked, 0)

    def forward_embedded(
        self, slots: Tensor, embedded: Tensor, actions: Tensor
    ) -> tuple[Tensor, Tensor]:
        """As `forward`, with proprioception given and returned as its embedding."""
        found = self._fill(self.as_tokens(slots, embedded, actions), None, slots.shape[1])
        slots, embedded = self._parted(found)
        return self.normaliser.restore(slots), embedded


def new_action_cjepa(
    arm: ActionCjepaArm, layout: SlotLayout, encoder_id: str, controls: Controls
) -> ActionCjepa:
    settings = arm.model_settings(layout, encoder_id, controls)
    return ActionCjepa(ActionCjepaConfig(**settings, mask=arm.mask))
