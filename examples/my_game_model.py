"""A world model of games for `prm` to train and test: an autoencoder, with an MLP for each step."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

SIDE = 32  # of the grey picture that it works on


class MyGameModel(nn.Module):
    def __init__(self, actions: int, width: int = 64) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(SIDE**2, 256), nn.GELU(), nn.Linear(256, width))
        self.decoder = nn.Sequential(nn.Linear(width, 256), nn.GELU(), nn.Linear(256, SIDE**2))
        self.action = nn.Embedding(actions, width)
        self.step = nn.Sequential(nn.Linear(2 * width, 256), nn.GELU(), nn.Linear(256, width))

    def _picture(self, frames: Tensor) -> Tensor:
        return F.interpolate(frames.float().mean(3)[:, None] / 255, SIDE, mode="area").flatten(1)

    def encode(self, frames: Tensor) -> Tensor:
        """Frames (B, H, W, 3) uint8 to latents (B, D)."""
        return self.encoder(self._picture(frames))

    def rollout(self, frames: Tensor, actions: Tensor) -> Tensor:
        """The latents (B, T, D) that follow frames (B, H, W, 3) under actions (B, T)."""
        latents = [self.encode(frames)]
        for action in self.action(actions).unbind(1):
            latents.append(latents[-1] + self.step(torch.cat([latents[-1], action], 1)))
        return torch.stack(latents[1:], 1)

    def loss(self, frames: Tensor, actions: Tensor) -> Tensor:
        """For sequences (B, T, H, W, 3), and the actions (B, T) taken at their frames."""
        pictures = self._picture(frames[:, 1:].flatten(0, 1))
        predicted = self.rollout(frames[:, 0], actions[:, :-1]).flatten(0, 1)
        drawn = self.decoder(torch.stack([self.encoder(pictures), predicted]))
        return (drawn - pictures).square().sum(2).mean()
