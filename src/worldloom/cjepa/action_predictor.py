"""The C-JEPA predictor with actions and proprioception, which are never masked."""

from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from worldloom.cjepa.egocentric import View
from worldloom.cjepa.masking import draw_masks
from worldloom.cjepa.predictor import PredictorConfig, SavedPredictorConfig, SlotFiller
from worldloom.errors import WorldloomError
from worldloom.training.normaliser import Normaliser

PROPRIO_DIM = 4


class ActionPredictorConfig(PredictorConfig):
    future: Literal[1] = 1
    conditioning: Literal["tokens", "concatenated"]
    egocentric: bool
    single_frame_share: float = Field(ge=0, le=1)


class SavedActionPredictorConfig(ActionPredictorConfig, SavedPredictorConfig):
    encoder_id: str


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


class ActionPredictor(SlotFiller):
    """Frame t's action block is the `frameskip` actions that lead from it to frame t + 1."""

    model_name = "cjepa_action_predictor"
    config_type = SavedActionPredictorConfig

    def __init__(self, config: SavedActionPredictorConfig) -> None:
        super().__init__(config)
        self.config: SavedActionPredictorConfig = config
        width = config.transformer.width
        self.proprio_normaliser = Normaliser(PROPRIO_DIM)
        self.action_normaliser = Normaliser(2 * config.frameskip)
        self.embed_proprio = nn.Linear(PROPRIO_DIM, width)
        self.embed_action = nn.Linear(2 * config.frameskip, width)
        self.proprio_query = (
            nn.Parameter(0.02 * torch.randn(width)) if config.conditioning == "tokens" else None
        )
        self.proprio_head = nn.Linear(width, PROPRIO_DIM)

    def _viewed(
        self, slots: Tensor, proprio: Tensor, actions: Tensor
    ) -> tuple[View | None, tuple[Tensor, ...]]:
        if not self.config.egocentric:
            return None, (slots, proprio, actions)
        now = self.config.history - 1
        view = View(proprio[:, now, :2], actions[:, now])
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
        self.proprio_normaliser.fit([proprio.numpy()])
        self.action_normaliser.fit([actions[:, :-1].numpy()])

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

    def loss(
        self, slots: Tensor, proprio: Tensor, actions: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """MSE on hidden history, on the next slots and on the next proprioception.

        For windows of history + 1 frames: (B, T, N, D), (B, T, 4) and action blocks (B, T, 2 k).
        """
        past, parts = self.config.history, [part.clone() for part in (slots, proprio, actions)]
        # A plan starts from one frame, so some windows do too. Batches are in random order.
        short = round(self.config.single_frame_share * len(slots))
        for part, seen in zip(
            parts,
            as_first_frame(*(p[:short, :past] for p in (slots, proprio, actions))),
            strict=True,
        ):
            part[:short, :past] = seen
        slots, proprio, actions = self._normalised(*self._viewed(*parts)[1])
        hidden = draw_masks(self.config.mask, len(slots), past, slots.shape[2]).to(slots.device)
        first = 1 if self.config.mask.num_slots else past
        filled, next_proprio = self._fill(
            slots[:, :past], proprio[:, :past], actions[:, :past], hidden, first
        )
        terms = self.slot_errors(filled, slots, hidden, first) | {
            "proprio": F.mse_loss(next_proprio, proprio[:, past])
        }
        return terms["history"] + terms["future"] + terms["proprio"], terms

    def forward(self, slots: Tensor, proprio: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """The next slots (B, 1, N, D) and proprioception (B, 1, 4), in the data's own units.

        From slots (B, history, N, D), proprioception (B, history, 4) and action blocks
        (B, history, 2 frameskip), of frames that are `frameskip` steps apart.
        """
        config = self.config
        wanted = [
            (config.history, width)
            for width in (config.slot_dim, PROPRIO_DIM, 2 * config.frameskip)
        ]
        if [(part.shape[1], part.shape[-1]) for part in (slots, proprio, actions)] != wanted:
            raise WorldloomError(
                f"this predictor has history {config.history}, frameskip {config.frameskip} and "
                "slots of "
                f"{config.slot_dim}, which do not fit "
                f"{', '.join(str(tuple(p.shape)) for p in (slots, proprio, actions))}"
            )
        view, seen = self._viewed(slots, proprio, actions)
        slots, proprio, actions = self._normalised(*seen)
        nothing = slots.new_zeros(slots.shape[:3], dtype=torch.bool)
        slots, proprio = self._fill(slots, proprio, actions, nothing, config.history)
        slots, proprio = (
            self.normaliser.restore(slots),
            self.proprio_normaliser.restore(proprio)[:, None],
        )
        return view.leave(slots, proprio) if view else (slots, proprio)
