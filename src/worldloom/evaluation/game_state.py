"""Reading a game's true state from frozen latents. Positions are units that every model shares."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from worldloom.data.store.sequences import SequenceStore, evenly_spread
from worldloom.data.worlds.atari_memory import positions
from worldloom.prm.play import episodes_by_game

WINDOW = 16  # frames that a model observes at a stretch, since a recurrent one learned on no more
WINDOWS = 320  # at most, that a probe is fitted on
LANDMARKS = 600
RIDGES = 10.0 ** np.arange(-6, 0)
SLACK = 1.1  # of the least validation error
WINDOWS_AT_ONCE = 16


class LatentModel(Protocol):
    """Its states are (B, T, D), its frames (B, T, H, W, 3) uint8, and its actions (B, T)."""

    def observe(self, frames: Tensor, actions: Tensor) -> Tensor:
        """The state at each frame."""

    def next_states(self, frames: Tensor, actions: Tensor) -> Tensor:
        """The state that it predicts after each."""

    def foresee(self, frames: Tensor, taken: Tensor, plans: Tensor) -> Tensor:
        """Open loop, the states (B, N, T, D) under plans (B, N, T) that start at the last frame.
        The actions (B, K - 1) were `taken` between the K frames."""

    def comparable(self, states: Tensor) -> Tensor:
        """What of a state (..., D) the model has learned to predict."""


class WorldModel(Protocol):
    """What the checkpoint of any system of `prm.arms` holds."""

    def for_game(self, game: str) -> LatentModel | None: ...


class Truth:
    """The states that were recorded beside the play."""

    def __init__(self, store: SequenceStore) -> None:
        self.store = store
        self.roms = {record["name"]: record["rom"] for record in store.records}

    def positions(self, episode: str) -> dict[str, np.ndarray]:
        """By part, (T, k). It is empty where none is known."""
        if episode not in self.roms:
            return {}
        return positions(self.roms[episode], self.store.sequence(episode, "states")[:])


class Probe:
    """Ridge regression on a latent, and on its Gaussian kernel with some of the training ones.

    Predicted latents stray from real ones. So it takes the strongest ridge that is nearly the best
    on the validation rows, and keeps to the range of its training values.
    """

    def __init__(self, training: Sequence[Tensor], validation: Sequence[Tensor]) -> None:
        """Each has latents (n, D), and their values (n, k)."""
        latents, values = (rows.cpu().double() for rows in training)
        self.centre = latents.mean(0)
        self.scale = latents.var(0, correction=0).sum().sqrt().clamp(min=1e-12)
        self.landmarks = (latents[:: -(-len(latents) // LANDMARKS)] - self.centre) / self.scale
        features = self._features(latents)
        self.offset, self.mean = features.mean(0), values.mean(0)
        features -= self.offset
        spectrum, axes = torch.linalg.eigh(features.T @ features / len(features))
        aligned = axes.T @ (features.T @ (values - self.mean)) / len(features)
        fits = [axes @ (aligned / (spectrum[:, None] + ridge)) for ridge in RIDGES]
        held_out = self._features(validation[0]) - self.offset
        wanted = validation[1].cpu() - self.mean
        errors = [float((held_out @ fit - wanted).norm(dim=1).mean()) for fit in fits]
        self.weights = fits[np.flatnonzero(np.array(errors) <= SLACK * min(errors))[-1]]
        self.range = values.amin(0), values.amax(0)

    def _features(self, latents: Tensor) -> Tensor:
        rows = (latents.cpu().double() - self.centre) / self.scale
        return torch.cat([rows, (torch.cdist(rows, self.landmarks).square() / -2).exp()], 1)

    def __call__(self, latents: Tensor) -> np.ndarray:
        """Values (..., k) for latents (..., D)."""
        found = (self._features(latents.flatten(0, -2)) - self.offset) @ self.weights + self.mean
        return found.clamp(*self.range).view(*latents.shape[:-1], -1).numpy()


def _examples(
    model: LatentModel, play: SequenceStore, truth: Truth, names: list[str], device: torch.device
) -> dict[str, tuple[Tensor, Tensor]]:
    """By part, the latents and values of evenly spread windows, in the frames that have it."""
    names = evenly_spread([name for name in names if truth.positions(name)], WINDOWS)
    latents, values = [], []
    for name in names:
        frames, actions = (play.sequence(name, key) for key in ("frames", "actions"))
        length = min(WINDOW, len(frames))
        count = min(WINDOWS // len(names), len(frames) // length)
        starts = (np.arange(count) + 0.5) / count * (len(frames) - length)
        rows = starts.astype(int)[:, None] + np.arange(length)
        for block in np.array_split(rows, -(-count // WINDOWS_AT_ONCE)):
            seen = (torch.from_numpy(own[block]).to(device) for own in (frames, actions))
            latents.append(model.comparable(model.observe(*seen).float()).flatten(0, 1).cpu())
        values.append({part: own[rows.ravel()] for part, own in truth.positions(name).items()})
    found = {}
    for part in values[0] if values else ():
        own = torch.from_numpy(np.concatenate([by_part[part] for by_part in values]))
        if (present := own.isfinite().all(1)).any():
            found[part] = torch.cat(latents)[present], own[present]
    return found


def fit_probes(
    model: LatentModel, play: SequenceStore, truth: Truth, game: str, device: torch.device
) -> dict[str, Probe]:
    """One for each known part of the game. None sees a test episode."""
    training, validation = (
        _examples(model, play, truth, episodes_by_game(play, *splits).get(game, []), device)
        for splits in (("train", "decoder"), ("validation",))
    )
    return {
        part: Probe(training[part], validation[part]) for part in training if part in validation
    }
