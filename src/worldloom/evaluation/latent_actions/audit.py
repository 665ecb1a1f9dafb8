"""What a LAM's latents respond to, other than the action."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from worldloom.cdlam.config import AuditConfig
from worldloom.cdlam.lam import BaseLam
from worldloom.data.sources.cameras import on_wrist
from worldloom.data.store.sequences import Joined, LazySequence, spread_steps
from worldloom.data.verbs import UNLABELLED
from worldloom.evaluation.probes import LinearProbe
from worldloom.pipeline.progress import progress
from worldloom.training.pixels import to_pixels

RESPONSES = ["zero_response", "camera_shift_x", "camera_shift_y", "camera_shift", "release_shift"]
# As a share of the width. The paper speaks of 3 pixels of 320, and its released probe moves by 0.1.
RELEASE_SHIFT = 0.1 / 320

Between = Callable[[Tensor, Tensor], np.ndarray]  # pixel pairs, each (n, 3, H, W), to (n, Z)


def shifted(pixels: Tensor, x: float, y: float) -> Tensor:
    """Images (B, 3, H, W) moved right by `x` pixels and down by `y`, with reflected borders."""
    height, width = pixels.shape[2:]
    matrix = torch.tensor([[1, 0, -2 * x / width], [0, 1, -2 * y / height]])
    grid = F.affine_grid(matrix.expand(len(pixels), 2, 3), list(pixels.shape), align_corners=False)
    return F.grid_sample(pixels, grid, padding_mode="reflection", align_corners=False)


def participation_ratio(latents: np.ndarray) -> float:
    """(Σ λ)² / Σ λ² over the covariance of latents (n, Z): how many dimensions are in use."""
    centred = latents - latents.mean(0)
    covariance = centred.T @ centred
    return float(np.trace(covariance) ** 2 / max(np.square(covariance).sum(), 1e-30))


def verb_cosines(
    latents: Mapping[str, np.ndarray], primitives: Mapping[str, np.ndarray]
) -> pd.DataFrame:
    """By episode, `preservation`: the mean cosine to the same primitive in other episodes; and
    `shortcut_leakage`: the mean cosine between its own different primitives, less that."""
    verbs = np.unique(np.concatenate(list(primitives.values())))
    verbs = verbs[verbs != UNLABELLED]
    members = {name: (found == verbs[:, None]).astype(float) for name, found in primitives.items()}
    units = {
        name: z / (np.linalg.norm(z, axis=1, keepdims=True) + 1e-8) for name, z in latents.items()
    }
    sums = np.stack([members[name] @ units[name] for name in latents])
    counts = np.stack([members[name].sum(1) for name in latents])
    across = (sums * (sums.sum(0) - sums)).sum((1, 2)), (counts * (counts.sum(0) - counts)).sum(1)
    within = (
        np.square(sums.sum(1)).sum(1) - np.square(sums).sum((1, 2)),
        counts.sum(1) ** 2 - (counts**2).sum(1),
    )
    same, other = (total / np.where(pairs > 0, pairs, np.nan) for total, pairs in (across, within))
    return pd.DataFrame({"preservation": same, "shortcut_leakage": other - same}, list(latents))


def embodiment_probe(
    fitting: Mapping[str, np.ndarray], scored: Mapping[str, np.ndarray]
) -> pd.Series:
    """By `scored` video, the share of its latents (n, Z) whose source a linear probe names.

    Videos are named `<source>/<name>`. Each source counts alike in the fit, so chance is one over
    their number. With a single source there is nothing to name, and the shares are NaN.
    """
    source = {name: name.partition("/")[0] for name in (*fitting, *scored)}
    sources = sorted({source[name] for name in fitting})
    if len(sources) < 2:
        return pd.Series(np.nan, list(scored))
    groups = [
        np.concatenate([z for name, z in fitting.items() if source[name] == one]) for one in sources
    ]
    spread = np.concatenate(groups).std(0) + 1e-8
    probe = LinearProbe(groups[0].shape[1], len(sources))
    for latents, target in zip(groups, np.eye(len(sources)), strict=True):
        probe.add(latents / spread, np.tile(target, (len(latents), 1)), 1 / len(latents))
    return pd.Series({
        name: np.mean(np.take(sources, probe.predict(z / spread).argmax(1)) == source[name])
        for name, z in scored.items()
    })  # fmt: skip


def responses(
    between: Between, frames: LazySequence, config: AuditConfig, width: int
) -> dict[str, float]:
    """The median, over a video's pairs, of ‖μ(o, probe)‖ / ‖μ(o, o')‖ for each probe.

    Shifts are in the pixels of a frame of this `width`.
    """
    starts = spread_steps(len(frames), config.pairs_per_video)
    first, second = (to_pixels(torch.from_numpy(frames[at])) for at in (starts, starts + 1))
    step = config.shift_pixels * frames.shape[2] / width
    probes = {
        "zero_response": first,
        "camera_shift_x": shifted(first, step, 0),
        "camera_shift_y": shifted(first, 0, step),
        "release_shift": shifted(first, RELEASE_SHIFT * frames.shape[2], 0),
    }
    latents = between(first.repeat(5, 1, 1, 1), torch.cat([second, *probes.values()]))
    real, *probed = np.linalg.norm(latents, axis=1).reshape(5, -1)
    found = dict(zip(probes, np.median(probed / (real + 1e-8), 1).tolist(), strict=True))
    return found | {"camera_shift": (found["camera_shift_x"] + found["camera_shift_y"]) / 2}


@torch.no_grad()
def decoder_errors(lam: BaseLam, data: Joined, count: int) -> pd.DataFrame:
    """By test video, the decoder's squared error on the foreground of `count` pairs: `lam_error`
    with each pair's own z, and `other_z_error` with that of a pair of the video before."""
    names, device = data.having("masks", "test"), next(lam.parameters()).device

    def read(name: str) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        frames, masks = data.sequence(name, "frames"), data.sequence(name, "masks")
        starts = np.resize(spread_steps(len(masks), count), count)
        first, second = (
            to_pixels(torch.from_numpy(frames[at])).to(device) for at in (starts, starts + 1)
        )
        mask = masks[starts] | masks[starts + 1] | on_wrist(data.stores[0], name)
        means = [
            lam(*pair)[0]
            for pair in zip(*(x.split(lam.pairs_at_once()) for x in (first, second)), strict=True)
        ]
        return first, second, torch.from_numpy(mask).to(device), torch.cat(means)

    rows: dict[str, list[float]] = {}
    other = read(names[-1])[-1]
    for name in progress(names, "decoding", "video", delay=2):
        first, second, mask, own = read(name)
        rows[name] = []
        for latents in (own, other.flip(0)):
            blocks = zip(*(x.split(lam.pairs_at_once()) for x in (first, latents)), strict=True)
            drawn = torch.cat([lam.decode(*block)[0] for block in blocks])
            rows[name].append(
                ((drawn - second).square().mean(1) * mask).sum().item() / mask.sum().item()
                if mask.any()
                else np.nan
            )
        other = own
    return pd.DataFrame.from_dict(rows, "index", columns=["lam_error", "other_z_error"])


def audit(
    data: Joined,
    config: AuditConfig,
    between: Between | None,
    frames_of: Callable[[str], LazySequence],
) -> pd.DataFrame:
    """For each test video, RESPONSES, `verb_cosines` and `embodiment`; and the
    `participation_ratio` of them all.

    `between` encodes pairs from `frames_of` a video. Without it, only `data`'s latents are read.
    """
    videos, store = data.stores[0], data.stores[-1]

    def spread(split: str, sequence: str) -> dict[str, np.ndarray]:
        rows = {name: data.sequence(name, sequence) for name in data.having("frames", split)}
        return {
            name: own[spread_steps(len(own), config.pairs_per_video)] for name, own in rows.items()
        }

    latents = spread("test", "latents")
    rows: dict[str, dict[str, float]] = {name: {} for name in latents}
    for name in progress(latents if between else (), "auditing", "video"):
        assert between
        found = responses(between, frames_of(name), config, videos.details["size"][1])
        # A wrist camera moves by the action, so its latents should respond to a shift.
        rows[name] = {"zero_response": found["zero_response"]} if on_wrist(videos, name) else found
    table = pd.DataFrame(list(rows.values()), list(rows), RESPONSES, dtype=float)
    table = table.join(verb_cosines(latents, spread("test", "primitives")))
    learned = np.concatenate(list(latents.values()))[:, : store.details.get("learned_dim")]
    table["embodiment"] = embodiment_probe(spread("validation", "latents"), latents)
    table["participation_ratio"] = participation_ratio(learned)
    return table.rename_axis("episode")
