"""The C-JEPA predictor with actions and proprioception, which are never masked."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldloom.cjepa.action_model import (
    ActionModel,
    SavedActionModelConfig,
    trained_on,
)
from worldloom.cjepa.arms import ActionArm
from worldloom.cjepa.masking import sample_masks
from worldloom.cjepa.predictor import SlotFiller
from worldloom.slots.layout import SlotLayout
from worldloom.store.controls import Controls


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
