"""A predictor for `plan`: one MLP that each slot shares, beside the pusher's state and actions."""

from torch import Tensor, cat, nn


class MyActionPredictor(nn.Module):
    def __init__(
        self, slot_dim: int, action_dim: int, proprio_dim: int, history: int, width: int = 128
    ) -> None:
        super().__init__()
        self.embed_slot = nn.Linear(history * slot_dim, width)
        self.embed_control = nn.Linear(history * (proprio_dim + action_dim), width)
        self.mix = nn.Sequential(
            nn.GELU(), nn.Linear(width, width), nn.GELU(), nn.Linear(width, width), nn.GELU()
        )
        self.slot_head = nn.Linear(width, slot_dim)
        self.proprio_head = nn.Linear(width, proprio_dim)

    def forward(self, slots: Tensor, proprio: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """From a history of each, the next slots (B, 1, N, D) and proprioception (B, 1, P)."""
        control = self.embed_control(cat([proprio, actions], 2).flatten(1))
        states = self.mix(self.embed_slot(slots.transpose(1, 2).flatten(2)) + control[:, None])
        next_slots = slots[:, -1] + self.slot_head(states)
        next_proprio = proprio[:, -1] + self.proprio_head(states.mean(1))
        return next_slots[:, None], next_proprio[:, None]
