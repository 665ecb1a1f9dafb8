"""Primitives without captions: clusters of the directions of a LAM's latents."""

from collections.abc import Iterator

import numpy as np
import torch.nn.functional as F
from scipy.cluster.vq import kmeans, vq

from worldloom.cdlam.lam import Lam
from worldloom.store.sequences import Joined
from worldloom.training.windows import Pool
from worldloom.verbs.primitives import UNLABELLED

FITTING_VIDEOS = 256


class Clusters:
    """k-means on the unit latents of a frozen `lam`, over the masked frames of these videos."""

    def __init__(self, lam: Lam, data: Joined, names: list[str], count: int, seed: int) -> None:
        self.lam = lam
        self.labels = dict[str, np.ndarray]()
        rng = np.random.default_rng(seed)
        directions = np.concatenate([
            self._directions(data.sequence(name, "frames")[: len(data.sequence(name, "masks"))])
            for name in rng.permutation(names)[:FITTING_VIDEOS]
        ])  # fmt: skip
        self.centres = kmeans(directions, min(count, len(directions)), seed=rng)[0]

    def _directions(self, frames: np.ndarray) -> np.ndarray:
        return F.normalize(self.lam.encode(frames), dim=1).cpu().numpy()

    def labelled(self, pools: Iterator[Pool]) -> Iterator[Pool]:
        """Pools of frames and masks, with each step's cluster as its primitive."""
        for pool in pools:
            for name, (frames, masks) in pool.items():
                if name not in self.labels:
                    found = vq(self._directions(frames[: len(masks)]), self.centres)[0]
                    self.labels[name] = np.append(found, UNLABELLED).astype(np.int8)
            yield {name: [*parts, self.labels[name]] for name, parts in pool.items()}
