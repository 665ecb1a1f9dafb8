"""Generating each held-out clip under every condition."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from worldloom.cdlam.conditions import Condition, with_curve
from worldloom.pipeline.progress import progress
from worldloom.sources.actions.kinds import scaled, still
from worldloom.store.sequences import Joined, SequenceStore, write_sequences


class VideoModel(Protocol):
    def rollout(self, frame: np.ndarray, latents: Any, seed: int, /) -> np.ndarray:
        """Videos (B, T, H, W, 3) for frames (B, H, W, 3) and what drives each, (B, T, Z)."""


# A stage's world model, the sequence that drives it, and what turns that into latents.
Driver = tuple[VideoModel, str, Callable]


def _under(
    condition: Condition, actions: np.ndarray, before: np.ndarray, kinds: Sequence[str]
) -> np.ndarray:
    """Actions (T, A) at a condition's scale. At 0, each state stays as it was `before` them."""
    if condition.scale == 0:
        return still(before, kinds)[None].repeat(len(actions), 0)
    return scaled(actions, kinds, condition.scale)


def write_rollouts(
    drivers: Mapping[tuple[int, int | None], Driver], data: Joined, clips: SequenceStore, out: Path
) -> None:
    """Store a video (T, H, W, 3) for each clip and condition. Its first frame is the true one.

    `drivers` are by stage, and by the steps of a shorter adaptation.
    """
    curve = [steps for _, steps in drivers if steps is not None]
    by_name = {clip["name"]: clip for clip in clips.records}
    robot_kinds = data.stores[0].details.get("kinds")
    with write_sequences(out, "rollouts") as writer:
        writer.details["curve"] = curve
        for number, clip in enumerate(progress(clips.records, "rolling out", "clip")):
            frames = clips.sequence(clip["name"], "frames")[:]
            videos: dict[str, np.ndarray] = {}
            # The same shuffle, and the same noise, for every arm.
            order = np.random.default_rng(number).permutation(len(frames) - 1)
            for (stage, steps), (acwm, sequence, to_latents) in drivers.items():
                if not (donor := clip[f"donor_stage{stage}"]):
                    continue
                own, lent = (
                    data.sequence(of["episode"], sequence)[of["start"] : of["start"] + len(order)]
                    for of in (clip, by_name[donor])
                )
                before = data.sequence(clip["episode"], sequence)[max(clip["start"] - 1, 0)]
                kinds = (sequence == "commands" and robot_kinds) or ["relative"]
                actions = {
                    name: _under(
                        c, lent if c.donor else own[order] if c.shuffled else own, before, kinds
                    )
                    for name, c in with_curve(curve).items()
                    if (c.stage, c.adapted_for) == (stage, steps)
                    and not (c.donor and donor == clip["episode"])
                    and (c.on_every_clip or not clip["rank"])
                }
                first = frames[:1].repeat(len(actions), 0)
                future = acwm.rollout(first, to_latents(np.stack(list(actions.values()))), number)
                videos.update(
                    zip(actions, np.concatenate([first[:, None], future], 1), strict=True)
                )
            if videos:  # a model that needs commands has none for a clip without them
                writer.add({"name": clip["name"]}, **videos)
