"""Primitives without captions: clusters of the directions of a LAM's latents."""

import numpy as np
import torch.nn.functional as F
from scipy.cluster.vq import kmeans, vq

from worldloom.cdlam.lam import Lam
from worldloom.store.sequences import Joined

FITTING_VIDEOS = 256


class Clusters:
    """k-means on the unit latents of a frozen `lam`, over the masked frames of these videos."""

    def __init__(self, lam: Lam, data: Joined, names: list[str], count: int, seed: int) -> None:
        self.lam = lam
        self.data = data
        rng = np.random.default_rng(seed)
        fitting = rng.permutation(names)[:FITTING_VIDEOS]
        directions = np.concatenate([self._directions(name) for name in fitting])
        self.centres = kmeans(directions, min(count, len(directions)), seed=rng)[0]

    def _directions(self, name: str) -> np.ndarray:
        frames = self.data.sequence(name, "frames")[: len(self.data.sequence(name, "masks"))]
        return F.normalize(self.lam.encode(frames), dim=1).cpu().numpy()

    def labels(self, name: str) -> np.ndarray:
        """The cluster of each step between a video's masked frames."""
        return vq(self._directions(name), self.centres)[0].astype(np.int8)
