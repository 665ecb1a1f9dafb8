"""The plain ways that `speed.py` measures against. Tests check that they give the same answers."""

import math
from collections.abc import Iterator
from copy import deepcopy
from itertools import pairwise
from typing import Any
from unittest.mock import patch

import cv2
import numpy as np
import torch
import zarr
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn

from worldloom.data.store.sequences import ARRAYS, SequenceStore
from worldloom.encoders.slot_identity import relink
from worldloom.evaluation.fdce.flow import flow, sample
from worldloom.evaluation.fdce.foreground import motion_around
from worldloom.evaluation.fdce.outlines import joined
from worldloom.evaluation.fdce.segmenter import Segmenter
from worldloom.planning.config import CemConfig
from worldloom.planning.controller import Controller, keeps_embedding
from worldloom.planning.solvers import Objective
from worldloom.training import kernels
from worldloom.training.layers import Transformer
from worldloom.training.pixels import imagenet_pixels


class ReleaseBlock(nn.Module):
    """A block with the weights of ours, on nn.MultiheadAttention that returns its attention."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.norm, self.mlp = block.norm, block.mlp
        self.attention = nn.MultiheadAttention(
            block.query.in_features, block.heads, batch_first=True
        )
        joined = {
            f"in_proj_{part}": torch.cat(
                [getattr(layer, part) for layer in (block.query, block.key_value)]
            )
            for part in ("weight", "bias")
        }
        self.attention.load_state_dict(joined | block.out.state_dict(prefix="out_proj."))

    def forward(self, tokens: Tensor) -> Tensor:
        normed = self.norm(tokens)
        tokens = tokens + self.attention(normed, normed, normed, need_weights=True)[0]
        return tokens + self.mlp(tokens)


class ReleaseTransformer(nn.Module):
    """Every token goes through every layer."""

    def __init__(self, ours: Transformer) -> None:
        super().__init__()
        self.layers = nn.Sequential(*map(ReleaseBlock, ours.blocks), ours.norm)

    def forward(self, tokens: Tensor, allowed: None = None, outputs: slice = slice(None)) -> Tensor:
        assert allowed is None, "the release has no attention mask"
        return self.layers(tokens)[:, outputs]


def as_released(predictor: Any) -> Any:
    copy = deepcopy(predictor)
    copy.transformer = ReleaseTransformer(copy.transformer).train(predictor.training)
    return copy


class ReleaseController(Controller):
    """For one episode: all candidates in one call, then SciPy's matching for each."""

    def objective(self) -> Objective:
        slots, aim = self.perceived(), self._felt(self.goal_proprio)
        felt = self._felt(np.stack([proprio for _, proprio in self.seen], 1))
        history = slots[:, :-1], felt, self.taken[:, self.taken.shape[1] + 1 - len(self.seen) :]
        model = self.predictor
        advance = model.forward_embedded if keeps_embedding(model) else model

        def matched(found: Tensor, wanted: Tensor) -> Tensor:
            tables = torch.cdist(wanted, found).square().numpy()
            orders = np.stack([linear_sum_assignment(table)[1] for table in tables])
            return found.take_along_dim(torch.from_numpy(orders)[..., None], 1)

        def costs(plans: Tensor, active: Tensor) -> Tensor:
            past, proprio, taken = (part.repeat_interleave(plans.shape[1], 0) for part in history)
            actions = torch.cat([taken, self._blocks(plans[0])], 1)
            for stop in range(past.shape[1], actions.shape[1] + 1):
                seen = slice(max(0, stop - model.config.history), stop)
                new, sensed = advance(past[:, seen], proprio[:, seen], actions[:, seen])
                if self.config.match_slots:
                    new = matched(new[:, 0], past[:, -1])[:, None]
                past, proprio = torch.cat([past, new], 1), torch.cat([proprio, sensed], 1)
            goal = slots[:, -1].expand_as(past[:, -1])
            errors = (matched(past[:, -1], goal) - goal).square().mean((1, 2))
            misses = (proprio[:, -1] - aim).square().mean(1)
            return (errors + self.config.proprio_weight * misses)[None]

        return costs


class ColdStart:
    """Plain CEM: each plan starts from nothing, keeps no candidate, and ends on its mean."""

    def __init__(self, cem: CemConfig) -> None:
        self.cem = cem

    def solve(
        self, objective: Objective, start: Tensor, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        cem, limit = self.cem, self.cem.limit or math.inf
        rows = torch.arange(len(start))[:, None]
        mean = torch.zeros_like(start)
        std = torch.full_like(start, cem.std)
        for _ in range(cem.rounds):
            noise = torch.randn(len(start), cem.samples, *start.shape[1:], generator=generator)
            plans = (mean[:, None] + std[:, None] * noise).clamp(-limit, limit)
            costs, order = objective(plans, rows[:, 0]).topk(cem.elites, largest=False)
            mean = plans[rows, order].mean(1)
            std = plans[rows, order].std(1)
        return mean, costs[:, 0]


def masks_of_every_frame(frames: np.ndarray, segmenter: Segmenter, times: list[int]) -> np.ndarray:
    """Each of these frames as a keyframe, with the motion of the four frames on either side."""
    masks = []
    for time in times:
        motion = motion_around(list(frames[max(0, time - 4) : time + 5]), min(time, 4))
        masks.append(joined(segmenter.see(frames[time]).mover(motion), frames.shape[1:3]))
    return np.stack(masks)


def chained_flow(frames: list[np.ndarray], points: np.ndarray) -> np.ndarray:
    """Tracks (T, N, 2) of points (N, 2), along the dense flow between whole frames."""
    tracks = [points.astype(np.float32)]
    for source, target in pairwise(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames):
        tracks.append(tracks[-1] + sample(flow(source, target), tracks[-1][None])[0])
    return np.stack(tracks)


def windows_read_singly(
    store: SequenceStore, frames: int, rng: np.random.Generator
) -> Iterator[list[np.ndarray]]:
    records = [record for record in store.records if record["split"] == "train"]
    paths = {record["slots.array"] for record in records}
    arrays = {path: zarr.open_array(store.path / ARRAYS / path, mode="r") for path in paths}
    while True:
        record = records[rng.integers(len(records))]
        start = rng.integers(record["slots.start"], record["slots.stop"] - frames + 1)
        yield [np.asarray(arrays[record["slots.array"]][start : start + frames])]


@torch.no_grad()
def slots_of(encoder: Any, frames: np.ndarray) -> Tensor:
    """One video through transformers' own DINOv2, and then through the slot encoder."""
    patches, backbone = encoder.features, encoder.features.backbone
    pixels = imagenet_pixels(torch.from_numpy(frames), backbone.config.image_size)
    with patch.object(kernels, "ENABLED", False):
        features = backbone.model(pixels).last_hidden_state[:, -(backbone.config.grid**2) :]
    if patches.config.coherent_axes:
        features = features - patches.centre
        features = (features - features.median(1, keepdim=True).values) @ patches.basis
    slots = encoder.videosaur(features[None], encoder.noise[None])[0]
    min_cosine = encoder.config.model.relink_cosine
    return slots if min_cosine is None else torch.from_numpy(relink(slots.numpy(), min_cosine))
