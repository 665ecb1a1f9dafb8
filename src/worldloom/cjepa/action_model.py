"""C-JEPA with actions and proprioception, which are never masked."""

import torch
from torch import Tensor, nn

from worldloom.cjepa.config import ActionCjepaArm, ActionCjepaConfig
from worldloom.cjepa.loss import proprio_loss
from worldloom.cjepa.model import MaskedTransformer
from worldloom.data.store.controls import Controls
from worldloom.encoders.config import SlotLayout
from worldloom.predictors.actions import ActionModel
from worldloom.predictors.base import Terms


class ActionCjepa(MaskedTransformer, ActionModel):
    """From a history and its actions, to the next slots and proprioception."""

    model_name = "cjepa_action_predictor"
    config_type = ActionCjepaConfig

    def __init__(self, config: ActionCjepaConfig) -> None:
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
            filled = self.decoded(states.float(), slots, masked, first)
            return filled, self.proprio_head(summary.float())

    def normalised_loss(
        self, slots: Tensor, proprio: Tensor, actions: Tensor
    ) -> tuple[Tensor, Terms]:
        past = self.config.history
        masked, first = self.training_mask(slots)
        filled, next_proprio = self._fill(
            slots[:, :past], proprio[:, :past], actions[:, :past], masked, first
        )
        loss, terms = self.slot_loss(filled, slots, masked, first)
        terms["proprio"] = proprio_loss(next_proprio, proprio[:, past])
        return loss + terms["proprio"], terms

    def advance(self, slots: Tensor, proprio: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        nothing = slots.new_zeros(slots.shape[:3], dtype=torch.bool)
        return self._fill(slots, proprio, actions, nothing, self.config.history)


def new_action_cjepa(
    arm: ActionCjepaArm, layout: SlotLayout, encoder_id: str, controls: Controls
) -> ActionCjepa:
    settings = arm.model_settings(layout, encoder_id, controls)
    return ActionCjepa(ActionCjepaConfig(**settings, mask=arm.mask))
