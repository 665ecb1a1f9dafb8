"""Stage 1: fine-tuning a pretrained LAM, on batches in which all primitives are as common."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from scipy.cluster.vq import kmeans, vq
from torch import Tensor, nn

from worldloom.cdlam.debiasing_config import Debiasing, ObjectiveConfig, SamplerConfig
from worldloom.cdlam.lam import BaseLam, sample
from worldloom.cdlam.loss import (
    contrast_share,
    free_bits_kl,
    region_error,
    sigmoid_contrast,
    stage_1_loss,
    weighted_error,
    zero_anchor,
)
from worldloom.cdlam.training import FITTING_VIDEOS, begin_training
from worldloom.data.sources.cameras import on_wrist
from worldloom.data.store.sequences import Joined
from worldloom.data.verbs import UNLABELLED
from worldloom.pipeline.progress import progress
from worldloom.training.loop import Run
from worldloom.training.pixels import to_pixels
from worldloom.training.sampling import Arrays, step_rng
from worldloom.training.whole_batch import as_whole, gathered, place_in_batch
from worldloom.training.windows import Episodes, Windows

SEQUENCES = ["frames", "masks"]  # the masks may stop before the frames do


class Stage1Objective(nn.Module):
    """A LAM, with what only Stage 1 needs: the contrast's head, τ and b, and the running s².

    The contrast's schedule spans `steps` calls of `loss` in training mode.
    """

    def __init__(self, lam: BaseLam, config: ObjectiveConfig, steps: int) -> None:
        super().__init__()
        self.lam = lam
        self.config = config
        width = lam.config.learned_dim
        self.project = nn.Sequential(
            nn.Linear(width, config.projection_width),
            nn.GELU(),
            nn.Linear(config.projection_width, width),
        )
        self.log_scale = nn.Parameter(torch.tensor(math.log(10)))
        self.bias = nn.Parameter(torch.tensor(-3.0))
        schedule = config.contrast_schedule.model_dump()
        shares = [
            contrast_share(step / max(steps, 1), **schedule) for step in range(max(steps, 1) + 1)
        ]
        self.contrast_shares = nn.Buffer(torch.tensor(shares), persistent=False)
        self.mean_square = nn.Buffer(torch.zeros(()))
        self.step = nn.Buffer(torch.zeros((), dtype=torch.long))

    def loss(
        self, frames: Tensor, mask: Tensor, primitives: Tensor, episodes: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss and its terms, for pairs (B, 2, H, W, 3) uint8, the second frame's mask
        (B, H, W), each pair's primitive (B,) or -1, and the number of its episode (B,)."""
        config = self.config
        first, second = to_pixels(frames).unbind(1)
        start, total = place_in_batch(len(first))
        every = config.pairs_per_still_pair
        still = first[-start % every :: every] if config.zero_weight else first[:0]
        means, log_variances = self.lam(torch.cat([first, still]), torch.cat([second, still]))
        mean, log_variance = means[: len(first)], log_variances[: len(first)]
        predicted, penalty = self.lam.decode(first, sample(mean, log_variance))
        if config.free_bits or config.contrast_weight or config.zero_weight:
            mean, log_variance = gathered(torch.stack([mean, log_variance], 1)).unbind(1)
        mean_square = mean.detach().square().sum(1).mean()
        if self.training:
            self.mean_square.lerp_(mean_square, 1 - config.scale_momentum * (self.step > 0))
            self.step.add_(1)

        terms = {
            "reconstruction": self._reconstruction(predicted, first, second, mask),
            "kl": free_bits_kl(mean, log_variance, config.free_bits),
        }
        if config.contrast_weight:
            terms["contrast"] = sigmoid_contrast(
                self.project(mean), gathered(primitives), self.log_scale.exp(), self.bias,
                gathered(episodes) if config.contrast == "balanced" else None,
            )  # fmt: skip
        if config.zero_weight:
            terms["zero"] = mean.new_zeros(())
            if len(still):
                scale = torch.where(self.step > 0, self.mean_square, mean_square).sqrt()
                anchor = zero_anchor(means[len(first) :], scale, config.zero_margin)
                terms["zero"] = as_whole(anchor * len(still) / math.ceil(total / every), len(first))
        loss = stage_1_loss(
            **terms,
            contrast_weight=config.contrast_weight * self._contrast_share(),
            kl_weight=config.kl_weight,
            zero_weight=config.zero_weight,
        )
        return loss + penalty, terms

    def _reconstruction(
        self, predicted: Tensor, first: Tensor, second: Tensor, mask: Tensor
    ) -> Tensor:
        config = self.config
        weights = config.foreground_weight, config.background_weight
        if config.reconstruction == "weighted":
            return weighted_error(predicted, second, mask, *weights)
        if config.reconstruction == "regions":
            return region_error(predicted, first, second, mask, *weights, config.band)
        return (predicted - second).square().mean()

    def _contrast_share(self) -> Tensor:
        """Validation always takes the last weight, so that checkpoints can be compared."""
        if not self.training:
            return self.contrast_shares[-1]
        step = self.step.clamp(max=len(self.contrast_shares) - 1)
        return self.contrast_shares.index_select(0, step[None])[0]


class Clusters:
    """k-means on the unit latents of a frozen `lam`, over the masked frames of these videos.

    They can stand for the primitives where there are no captions. The paper does not try that.
    """

    def __init__(self, lam: BaseLam, data: Joined, names: list[str], count: int, seed: int) -> None:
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


class BalancedPairs(Windows):
    """Two frames, the second's mask, the primitive that leads to it, and the episode's number."""

    def __init__(
        self,
        data: Episodes,
        primitives: Iterable[np.ndarray],
        config: SamplerConfig,
        motions: Iterable[np.ndarray] = (),
        by_motion: float = 0,
        on_wrists: Sequence[bool] = (),
    ) -> None:
        """`primitives` has each episode's, by frame. In those `on_wrists`, the scene's motion is
        the action too, so the whole frame is foreground."""
        super().__init__(data, SEQUENCES, 2)
        self.favour(by_motion, motions, slice(-1))
        self.config = config
        self.on_wrists = np.flatnonzero(on_wrists)
        lengths = data.lengths("masks")
        self.primitives = [own[: n - 1] for own, n in zip(primitives, lengths, strict=True)]
        showing = defaultdict(list)
        for episode, own in enumerate(self.primitives):
            for verb in np.unique(own[own != UNLABELLED]).tolist():
                showing[verb].append(episode)
        # A primitive needs two episodes to make a positive pair.
        self.showing = {verb: np.array(own) for verb, own in showing.items() if len(own) > 1}

    def choose(self, seed: int, step: int, size: int) -> np.ndarray:
        config = self.config
        rng = step_rng(seed, step)
        group = config.videos_per_verb * config.pairs_per_video
        groups = int(config.labelled_share * size) // group if self.showing else 0
        labelled = [
            (episode, start)
            for verb in np.resize(rng.permutation(list(self.showing)), groups)
            for episode in rng.permutation(self.showing[verb])[: config.videos_per_verb]
            for start in rng.choice(
                np.flatnonzero(self.primitives[episode] == verb), config.pairs_per_video
            )
        ]
        return np.array([*labelled, *super().choose(seed, step, size)[len(labelled) :]])

    def load(self, chosen: np.ndarray) -> Arrays:
        episodes = chosen[:, 0].copy()
        rows = chosen[:, 1:] + self.offsets
        masks = self.data.take("masks", episodes, rows[:, 1:])[:, 0]
        masks[np.isin(episodes, self.on_wrists)] = True
        return (
            self.data.take("frames", episodes, rows),
            masks,
            np.array([self.primitives[episode][start] for episode, start in chosen], np.int64),
            episodes,
        )


def debiasing_videos(data: Joined, config: Debiasing, seed: int) -> list[str]:
    """The training videos of Stage 1. A smaller share's are among a larger one's."""
    names = data.having("masks", "train")
    order = np.random.default_rng(seed).permutation(len(names))
    return [names[index] for index in np.sort(order[: math.ceil(config.data_share * len(names))])]


def debias_lam(lam: BaseLam, data: Joined, config: Debiasing, run: Run) -> None:
    """Stage 1, on the frames that have masks. Arms with the same labels see the same batches."""
    begin_training(lam, data.stores[0], config.train)
    training = debiasing_videos(data, config, run.seed)
    clusters = None
    if config.clusters:
        on_device = lam.to(run.hardware.torch_device())
        clusters = Clusters(on_device, data, training, config.clusters, run.seed)

    def pairs(names: list[str]) -> BalancedPairs:
        primitives = data.read_many(names, "primitives")
        if clusters:
            primitives = map(clusters.labels, progress(names, "clustering", "video"))
        episodes = Episodes(data, names, SEQUENCES)
        motions = data.read_many(names, "motion")
        wrists = [on_wrist(data.stores[0], name) for name in names]
        return BalancedPairs(
            episodes, primitives, config.sampler, motions, config.train.by_motion, wrists
        )

    samplers = pairs(training), pairs(data.having("masks", "validation"))
    torch.manual_seed(run.seed)
    objective = Stage1Objective(lam.requires_grad_(), config.objective, config.train.steps)
    run.train(objective, samplers, config.train)
