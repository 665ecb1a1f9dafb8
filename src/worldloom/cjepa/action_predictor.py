"""The C-JEPA predictor with actions and proprioception, which are never masked."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldloom.cjepa.action_model import PROPRIO_DIM, ActionModel, SavedActionModelConfig
from worldloom.cjepa.masking import draw_masks
from worldloom.cjepa.predictor import SlotFiller
from worldloom.nn.data_parallel import by_rows


class ActionPredictor(SlotFiller, ActionModel):
    model_name = "cjepa_action_predictor"
    config_type = SavedActionModelConfig

    def __init__(self, config: SavedActionModelConfig) -> None:
        super().__init__(config)
        width = config.transformer.width
        self.embed_proprio = nn.Linear(PROPRIO_DIM, width)
        self.embed_action = nn.Linear(2 * config.frameskip, width)
        self.proprio_query = (
            nn.Parameter(0.02 * torch.randn(width)) if config.conditioning == "tokens" else None
        )
        self.proprio_head = nn.Linear(width, PROPRIO_DIM)

    def _fill(
        self, slots: Tensor, proprio: Tensor, actions: Tensor, hidden: Tensor, first: int
    ) -> tuple[Tensor, Tensor]:
        """From a normalised history: slots from frame `first` on, and the next proprioception."""
        tokens, count = self.tokens(slots, hidden), slots.shape[2]
        given = torch.stack([self.embed_proprio(proprio), self.embed_action(actions)], 2)
        if self.proprio_query is None:
            # Concatenating to a slot and then embedding is the same as adding the embeddings.
            joined = tokens + torch.cat([given, given[:, -1:]], 1).sum(2, keepdim=True)
            states = self.transformer(joined.flatten(1, 2), outputs=slice(first * count, None))
            summary = states[:, -count:].mean(1)
        else:
            given = (given + self.time_codes[:-1]).flatten(1, 2)
            query = (self.proprio_query + self.time_codes[-1]).expand(len(slots), -1, -1)
            sequence = torch.cat([given, tokens.flatten(1, 2), query], 1)
            states = self.transformer(sequence, outputs=slice(given.shape[1] + first * count, None))
            states, summary = states[:, :-1], states[:, -1]
        with torch.autocast(slots.device.type, enabled=False):
            return self.decoded(states.float(), slots, hidden, first), self.proprio_head(
                summary.float()
            )

    def errors(self, slots: Tensor, proprio: Tensor, actions: Tensor) -> dict[str, Tensor]:
        """MSE on hidden history, on the next slots and on the next proprioception."""
        past = self.config.history
        hidden = draw_masks(self.config.mask, len(slots), past, slots.shape[2]).to(slots.device)
        first = 1 if self.config.mask.num_slots else past
        filled, felt = by_rows(
            partial(self._fill, first=first),
            slots[:, :past],
            proprio[:, :past],
            actions[:, :past],
            hidden,
        )
        terms = self.slot_errors(filled, slots, hidden, first)
        return terms | {"proprio": F.mse_loss(felt, proprio[:, past])}

    def advance(self, slots: Tensor, proprio: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        nothing = slots.new_zeros(slots.shape[:3], dtype=torch.bool)
        return self._fill(slots, proprio, actions, nothing, self.config.history)
