"""The latents and rollouts that the `cdlam` recipe stores, as users see them."""

from os import PathLike
from pathlib import Path

from worldloom.cdlam.conditions import with_curve
from worldloom.pipeline.errors import WorldloomError
from worldloom.store.folders import why_skipped
from worldloom.store.sequences import LazySequence, SequenceStore


def _opened(path: str | PathLike[str], kind: str) -> SequenceStore:
    folder = Path(path).expanduser()
    if reason := why_skipped(folder):
        raise WorldloomError(f"{folder}: has no {kind}. {reason}")
    return SequenceStore(folder, kind)


def open_latents(path: str | PathLike[str]) -> dict[str, LazySequence]:
    """By episode, latents (T, Z). Row t leads from frame t to t + 1; the last is a still pair's."""
    store = _opened(path, "latents")
    return {name: store.sequence(name, "latents") for name in store.names()}


def open_rollouts(path: str | PathLike[str]) -> dict[str, dict[str, LazySequence]]:
    """By clip and then by condition, a video (T, H, W, 3) uint8 that starts with the true frame."""
    store = _opened(path, "rollouts")
    conditions = with_curve(store.details["curve"])
    return {
        name: {key: store.sequence(name, key) for key in conditions if store.has(name, key)}
        for name in store.names()
    }
