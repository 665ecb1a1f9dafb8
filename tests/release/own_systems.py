"""A user's classes, as the stored checkpoints name them. Their weights must keep their shapes."""

import numpy as np
import torch
from torch import nn


class Predictor(nn.Module):
    def __init__(self, slot_dim, history, future, gain):
        super().__init__()
        self.gain, self.layer = gain, nn.Linear(history * slot_dim, future * slot_dim)

    def forward(self, history):
        changes = self.layer(history.transpose(1, 2).flatten(2)).tanh()
        changes = changes.unflatten(2, (-1, history.shape[3])).transpose(1, 2)
        return history[:, -1:] + self.gain * changes


class ActionPredictor(nn.Module):
    def __init__(self, slot_dim, action_dim, proprio_dim, history):
        super().__init__()
        self.push = nn.Linear(history * action_dim, slot_dim)
        self.move = nn.Linear(history * action_dim, proprio_dim)

    def forward(self, slots, proprio, actions):
        actions = actions.flatten(1)[:, None]
        return slots[:, -1:] + self.push(actions)[:, None], proprio[:, -1:] + self.move(actions)


class Encoder:
    """It holds each kind of state that a checkpoint keeps. A slot is a band of rows."""

    def __init__(self, bands):
        self.bands, self.layer = bands, nn.Linear(3, 8)

    def fit(self, episodes):
        self.centre = episodes[0].frames.mean((0, 1, 2))
        self.offset = torch.rand(8)
        self.scale = float(episodes[0].frames.std())

    def encode(self, frames):
        colours = np.stack([band.mean((1, 2)) for band in np.split(frames, self.bands, 1)], 1)
        return self.layer(torch.tensor((colours - self.centre) / self.scale).float()) + self.offset

    def segment(self, slots, size):
        return np.tile(slots.argmax(1)[:, None], (1, size[0], size[1]))[..., : size[1]]
