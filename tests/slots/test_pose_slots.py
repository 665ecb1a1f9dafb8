"""Kinds of object from motion, and the network that learns their masks."""

import math

import numpy as np
import pytest
import torch
from helpers import CPU

from worldloom.encoders.poses import mask_poses
from worldloom.extensions.motion.collages import KindCollages
from worldloom.extensions.motion.encoder import KindNetwork, is_directed
from worldloom.extensions.motion.moving_objects import by_kind, moving_regions, object_count
from worldloom.training.config import TrainConfig
from worldloom.training.loop import Run


def clip(rng, frames=24):
    """A long bar and a small square, in colours of the clip's own. Also the square's centres."""
    video = rng.integers(100, 130, (1, 48, 48, 3), np.uint8).repeat(frames, 0)
    bar, square = rng.permutation([[230, 40, 40], [40, 40, 230], [20, 220, 20]])[:2]
    corners = rng.integers(0, [43, 32, 42, 42], (frames, 4))
    for frame, (top, left, row, column) in zip(video, corners, strict=True):
        frame[top : top + 5, left : left + 16] = bar
        frame[row : row + 6, column : column + 6] = square
    return video, corners[:, [3, 2]] + 3


def test_the_kind_networks_loss_against_hand_worked_values():
    """It gives every pixel's background and two kinds the probabilities 1/8, 2/8 and 5/8."""
    network = KindNetwork(4, 3)
    with torch.no_grad():
        network.head.weight.zero_()
        network.head.bias.copy_((torch.tensor([1, 2, 5]).log() / 4).repeat_interleave(4))
    labels = torch.tensor([0, 0, 1, 2], dtype=torch.uint8).expand(1, 4, 4)
    loss, _ = network.loss(torch.zeros(1, 4, 4, 3, dtype=torch.uint8), labels)
    assert loss.item() == pytest.approx((2 * math.log(8) + math.log(4) + math.log(8 / 5)) / 4)


def test_kinds_are_found_from_motion_and_then_in_single_frames(tmp_path):
    rng = np.random.default_rng(0)
    scenes = [scene for _ in range(12) for scene in moving_regions(clip(rng)[0], 1)]
    assert object_count(scenes) == 2
    scenes = by_kind(scenes, 2)
    assert {tuple(np.bincount(scene.labels.ravel())[1:]) for scene in scenes} == {(80, 36)}
    network = KindNetwork(16, 3)
    config = TrainConfig(steps=250, batch_size=16, lr=6e-3, optimizer="muon", validations=1)
    Run(CPU, 0, tmp_path).train(network, [KindCollages(scenes, 32)] * 2, config)
    frames, centres = clip(rng, 40)
    with torch.no_grad():
        masks = (network.logits(torch.from_numpy(frames)).argmax(1) == 2).float()
    found = 48 * (mask_poses(masks, 1)[:, :2].numpy() + 0.5)
    assert np.median(np.linalg.norm(found - centres, axis=1)) < 0.5


def test_an_axis_that_flips_at_random_is_dropped():
    turning = np.exp(0.3j * np.arange(50))
    signs = np.random.default_rng(0).choice([-1, 1], 50)
    axes = np.stack([turning, turning * signs], 1)
    assert is_directed(np.stack([axes.real, axes.imag], 2)).tolist() == [True, False]
