"""Test one arm: its latents, its videos, and its ranking of policies."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from worldloom.cdlam.config import AuditConfig
from worldloom.data.store.folders import read_json, staged, why_skipped, write_skipped
from worldloom.data.store.sequences import Joined, SequenceStore
from worldloom.data.worlds.tabletop.dataset import TabletopConfig
from worldloom.evaluation.latent_actions.audit import audit, decoder_errors
from worldloom.evaluation.latent_actions.rollouts import (
    Driver,
    policy_outcomes,
    write_rollouts,
)
from worldloom.evaluation.latent_actions.scoring import write_scores
from worldloom.evaluation.lpips import Lpips
from worldloom.extensions.true_commands import load_bridge
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.cdlam import paths
from worldloom.recipes.cdlam.arm_models import (
    Decoded,
    fixed_lam,
    is_trained,
    load_acwm,
    trained_lam,
)
from worldloom.recipes.cdlam.arms import is_own, own_model
from worldloom.recipes.cdlam.corpus import is_simulated
from worldloom.training.hardware import Hardware, kept
from worldloom.training.pixels import to_frames


def audit_latents(arm: str, seed: str) -> None:
    """Measure what the LAM's latents respond to."""
    name = f"{arm}-{seed}"
    if reason := why_skipped(paths.LAMS / name):
        return write_skipped(paths.AUDITS / name, reason)
    videos = SequenceStore(paths.VIDEOS, "episodes")
    data = Joined(
        videos,
        SequenceStore(paths.MASKS, "masks"),
        SequenceStore(paths.VERBS, "primitives"),
        SequenceStore(paths.LATENTS / name, "latents"),
    )
    hardware, config = param("hardware", Hardware), param("cdlam.audit", AuditConfig)
    if is_trained(arm):
        lam = trained_lam(arm, seed).to(hardware.torch_device())
        with hardware.autocast():
            frames_of = partial(data.sequence, sequence="frames")
            table = audit(data, config, lambda *pair: kept(lam.between(*pair)), frames_of)
            table = table.join(decoder_errors(lam, data, config.pairs_per_video))
    else:
        fixed = fixed_lam(arm, hardware)
        fixed.restore(paths.LAMS / name)
        between = (
            (lambda *pair: fixed.between(*map(to_frames, pair))) if fixed.reads_pixels else None
        )
        table = audit(data, config, between, Decoded(videos).frames)
    with staged(paths.AUDITS / name) as folder:
        table.reset_index().to_parquet(folder / "audit.parquet")


def _trained(
    arm: str, name: str, has_commands: bool, device: torch.device
) -> dict[tuple[int, int | None], Driver]:
    drivers: dict[tuple[int, int | None], Driver] = {}
    if not why_skipped(paths.LATENTS / name):
        drivers[2, None] = (
            load_acwm(arm, paths.ACWMS / name).to(device),
            "latents",
            torch.from_numpy,
        )
    if has_commands:
        bridge = load_bridge(paths.BRIDGES / name / "model")
        for steps in (None, *read_json(paths.ARMS / arm / "curve.json")):
            checkpoint = paths.ADAPTED / name / ("" if steps is None else f"after_{steps}")
            drivers[3, steps] = load_acwm(arm, checkpoint).to(device), "commands", bridge
    return drivers


def roll_out(arm: str, seed: str) -> None:
    """Generate the test clips with the arm's world models."""
    name = f"{arm}-{seed}"
    videos = SequenceStore(paths.VIDEOS, "episodes")
    hardware = param("hardware", Hardware)
    has_commands = bool(videos.details["robot"])
    if not why_skipped(paths.LATENTS / name):
        data = Joined(videos, SequenceStore(paths.LATENTS / name, "latents"))
    elif has_commands:
        data = Joined(videos)
    else:
        return write_skipped(paths.ROLLOUTS / name, paths.NO_COMMANDS)
    drivers: dict[tuple[int, int | None], Driver]
    if is_own(arm):
        drivers = {(3, None): (own_model(arm), "commands", np.asarray)}
    else:
        drivers = _trained(arm, name, has_commands, hardware.torch_device())
    with hardware.autocast():
        write_rollouts(drivers, data, SequenceStore(paths.CLIPS, "clips"), paths.ROLLOUTS / name)


def score_rollouts(arm: str, seed: str) -> None:
    """Track and score the arm's rollouts."""
    name = f"{arm}-{seed}"
    if reason := why_skipped(paths.ROLLOUTS / name):
        return write_skipped(paths.SCORES / name, reason)
    rollouts = SequenceStore(paths.ROLLOUTS / name, "rollouts")
    clips = SequenceStore(paths.CLIPS, "clips")
    with staged(paths.SCORES / name) as folder:
        device = param("hardware", Hardware).torch_device()
        lpips = Lpips(device) if param("cdlam.eval.lpips", bool) else None
        write_scores(rollouts, clips, folder, lpips)


def rank_policies(arm: str, seed: str) -> None:
    """Try scripted policies in the simulator, and in the arm's world model."""
    name = f"{arm}-{seed}"
    hardware = param("hardware", Hardware)
    world = param("cdlam.world", TabletopConfig)
    videos = SequenceStore(paths.VIDEOS, "episodes")
    scenes = param("cdlam.eval.policy_scenes", int)
    simulated = is_simulated(videos, param("cdlam.sources", dict), world.fps)
    with staged(paths.POLICIES / name) as folder, hardware.autocast():
        if not (simulated and scenes):
            return write_skipped(folder, paths.NO_POLICIES)
        bridge: Callable
        if is_own(arm):
            model, bridge = own_model(arm), np.asarray
        else:
            model = load_acwm(arm, paths.ADAPTED / name).to(hardware.torch_device())
            bridge = load_bridge(paths.BRIDGES / name / "model")
        size = tuple(videos.details["size"])
        frames = param("cdlam.eval.frames", int)
        outcomes = policy_outcomes(
            model, bridge, world, size, scenes, frames, param("seed", int), videos.details["fit"]
        )
        outcomes.to_parquet(folder / "outcomes.parquet", index=False)


if __name__ == "__main__":
    run(audit_latents, roll_out, score_rollouts, rank_policies)
