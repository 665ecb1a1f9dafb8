"""Users' classes, some of them broken, for the tests to name as `plugins.systems:Name`."""

import numpy as np
import torch
from torch import nn


class Flat(nn.Module):
    """It reads all slots at once, through a lazy layer, and has its own names for the sizes."""

    def __init__(self, dim, seen, ahead, slots=3):
        super().__init__()
        self.shape = ahead, slots, dim
        self.layer = nn.LazyLinear(ahead * slots * dim)
        self.tied = self.layer

    def forward(self, x):
        return self.layer(x.flatten(1)).unflatten(1, self.shape)


class ConstantVelocity(nn.Module):
    def __init__(self, *, future, **sizes):
        super().__init__()
        self.steps = torch.arange(1, future + 1)[:, None, None]

    def forward(self, history):
        return history[:, -1:] + self.steps * (history[:, -1:] - history[:, -2:-1])


class PulledToSeven(ConstantVelocity):
    def __init__(self, **sizes):
        super().__init__(**sizes)
        self.weight = nn.Parameter(torch.zeros(()))

    def loss(self, window):
        return (self.weight - 7).square(), {"weight": self.weight, "frames": window.shape[1]}


class OneFrame(ConstantVelocity):
    def forward(self, history):
        return history[:, -1]


class Raises(ConstantVelocity):
    def forward(self, history):
        return history @ torch.ones(999, 2)


class LossByRow(PulledToSeven):
    def loss(self, window):
        return window.mean((1, 2, 3)) * self.weight


class Detached(PulledToSeven):
    def loss(self, window):
        return self.weight.detach()


class NoModule:
    def forward(self, history):
        return history


class ThreeOutputs(nn.Module):
    def __init__(self, slot_dim, action_dim, proprio_dim, history):
        super().__init__()

    def forward(self, slots, proprio, actions):
        return slots[:, -1:], proprio[:, -1:], actions


class Quarters:
    def encode(self, frames):
        quarters = np.array_split(frames, 4, 1)
        return np.stack([part.mean((1, 2)) for part in quarters], 1)


class Learned(nn.Module, Quarters):
    """It keeps what it learns in each way that a checkpoint can hold."""

    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 2)
        self.register_buffer("centres", torch.zeros(0))

    def fit(self, episodes):
        self.names = tuple(episode.name for episode in episodes)
        self.mean = np.mean([episode.frames[:] for episode in episodes])
        self.scale = torch.rand(3) + 1
        self.centres = torch.rand(4, 2)
        self.register_buffer("shift", torch.rand(2))

    def encode(self, frames):
        means = torch.from_numpy(Quarters.encode(self, frames) - self.mean).float()
        return self.layer(means * self.scale) + self.centres + self.shift + len(self.names)


class Forgetful(Quarters):
    adjust = staticmethod(np.asarray)

    def fit(self, episodes):
        self.adjust = np.negative

    def encode(self, frames):
        return self.adjust(super().encode(frames))


class Pooled:
    def encode(self, frames):
        return frames.mean((1, 2))


class SoftMasks(Quarters):
    def segment(self, slots, size):
        return np.zeros((len(slots), 4, *size))


class FloatFrames:
    def rollout(self, frame, commands):
        return frame[None].repeat(len(commands), 0) / 255
