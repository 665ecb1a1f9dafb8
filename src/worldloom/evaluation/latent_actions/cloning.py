"""Do latents help a policy? They label the robot's videos, a policy clones those, and it is run.

The policy sees a frame and a goal frame. It learns from hindsight: a later frame of a video is the
goal, and the commands up to it are what it should have done.
"""

from collections.abc import Mapping

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldloom.cdlam.bridge import fit_reader, in_context
from worldloom.data.sources.video import Fit, resized
from worldloom.data.store.sequences import Joined
from worldloom.data.worlds.tabletop.dataset import COMMAND_DIM
from worldloom.data.worlds.tabletop.reaching import Reach
from worldloom.training.config import TrainConfig
from worldloom.training.layers import mlp
from worldloom.training.loop import Run
from worldloom.training.pixels import resized_video, to_pixels
from worldloom.training.sampling import Arrays, Sampler, step_rng
from worldloom.training.windows import Episodes

SIDE = 32  # pixels, at which the policy sees
HORIZON = 12  # steps, at most, from a frame to its goal in training
UNIT = 0.1  # of a command: frame widths, radians or grips
STEPS, GAIN = 16, 0.6  # of a trial, and the share of the way that each step asks for
CONTEXT = 1  # steps on each side, from which a command is read


class Policy(nn.Module):
    """Each frame becomes the positions of a few learned keypoints, and an MLP compares those."""

    def __init__(self, channels: int = 24, keypoints: int = 8) -> None:
        super().__init__()
        self.maps = nn.Sequential(
            nn.Conv2d(3, channels, 4, 2, 1), nn.ReLU(),
            nn.Conv2d(channels, channels, 3, 1, 1), nn.ReLU(),
            nn.Conv2d(channels, keypoints, 3, 1, 1),
        )  # fmt: skip
        axis = torch.linspace(-3, 3, SIDE // 2)
        self.places = nn.Buffer(torch.cartesian_prod(axis, axis), persistent=False)
        self.head = mlp(4 * keypoints, 64, COMMAND_DIM)

    def forward(self, frames: Tensor) -> Tensor:
        """A frame and its goal (B, 2, SIDE, SIDE, 3) uint8 to the sum of the commands between."""
        maps = self.maps(4 * (to_pixels(frames.flatten(0, 1)) - 0.5)).float()
        with torch.autocast(frames.device.type, enabled=False):
            points = (3 * maps).flatten(2).softmax(2) @ self.places
            now, goal = points.view(len(frames), 2, -1).unbind(1)
            return UNIT * (
                self.head(torch.cat([now, goal], 1)) - self.head(torch.cat([now, now], 1))
            )

    def loss(self, frames: Tensor, ways: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        return F.smooth_l1_loss(self(frames) / UNIT, ways / UNIT, beta=0.2), {}


class Hindsight(Sampler):
    """A frame, a later one, and the sum of the `commands` (T - 1, A) that lead to it."""

    def __init__(self, frames: Episodes, commands: Mapping[str, np.ndarray]) -> None:
        self.frames, self.sources = frames, [frames]
        self.sums = [np.pad(commands[name], ((1, 0), (0, 0))).cumsum(0) for name in frames.names]

    def choose(self, seed: int, step: int, size: int) -> np.ndarray:
        rng = step_rng(seed, step)
        episodes = rng.integers(len(self.sums), size=size)
        last = self.frames.lengths("frames")[episodes] - 1
        starts = rng.integers(last)
        return np.stack(
            [episodes, starts, np.minimum(starts + rng.integers(1, HORIZON + 1, size), last)], 1
        )

    def load(self, chosen: np.ndarray) -> Arrays:
        ways = [
            self.sums[episode][goal] - self.sums[episode][start] for episode, start, goal in chosen
        ]
        return self.frames.take("frames", chosen[:, 0], chosen[:, 1:]), np.array(ways, np.float32)


def true_labels(data: Joined, names: list[str]) -> dict[str, np.ndarray]:
    return {name: data.sequence(name, "commands")[:-1] for name in names}


def estimated_labels(data: Joined, names: list[str], labelled: list[str]) -> dict[str, np.ndarray]:
    """The `labelled` episodes keep their commands, and teach a read-out of the others' latents."""
    known = true_labels(data, labelled)
    weights = fit_reader(((data.sequence(n, "latents")[:-1], known[n]) for n in labelled), CONTEXT)
    return {
        n: in_context(data.sequence(n, "latents")[:-1], CONTEXT) @ weights for n in names
    } | known


def cloned(data: Joined, labels: Mapping[str, np.ndarray], config: TrainConfig, run: Run) -> Policy:
    """No other episode's commands are known, so it is validated on those that it trains on."""
    sampler = Hindsight(Episodes(data, list(labels), ["frames"], SIDE), labels)
    torch.manual_seed(run.seed)
    run.train(policy := Policy(), (sampler, sampler), config)
    return policy.cpu()


@torch.no_grad()
def final_distances(
    policy: Policy, scenes: list[Reach], size: tuple[int, int], fit: Fit
) -> list[float]:
    """Run it in each scene, which is filmed as the videos of this `size` were."""

    def seen(frames: list[np.ndarray]) -> np.ndarray:
        return resized_video(np.stack([resized(frame, size, fit) for frame in frames]), SIDE)

    goals = seen([scene.goal for scene in scenes])
    for _ in range(STEPS):
        pairs = np.stack([seen([scene.frame() for scene in scenes]), goals], 1)
        for scene, way in zip(scenes, policy(torch.from_numpy(pairs)).numpy(), strict=True):
            scene.step(GAIN * way)
    return [scene.distance() for scene in scenes]
