"""A predictor for `reason`: each slot reads its own history and the mean of all the slots'."""

from torch import Tensor, cat, nn


class MyPredictor(nn.Module):
    def __init__(self, slot_dim: int, history: int, future: int, width: int = 128) -> None:
        super().__init__()
        self.future = future
        self.embed = nn.Sequential(nn.Linear(history * slot_dim, width), nn.GELU())
        self.head = nn.Sequential(
            nn.Linear(2 * width, width), nn.GELU(), nn.Linear(width, future * slot_dim)
        )

    def forward(self, history: Tensor) -> Tensor:
        """Slots (B, history, N, D) to (B, future, N, D)."""
        own = self.embed(history.transpose(1, 2).flatten(2))
        changes = self.head(cat([own, own.mean(1, keepdim=True).expand_as(own)], 2))
        return history[:, -1:] + changes.unflatten(2, (self.future, -1)).transpose(1, 2)
