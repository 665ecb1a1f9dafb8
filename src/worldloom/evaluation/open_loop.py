"""Open-loop prediction on test episodes, scored in latents and in pixels."""

from dataclasses import asdict
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from worldloom.data.store.folders import write_json
from worldloom.data.store.sequences import SequenceStore, write_sequences
from worldloom.evaluation.horizons import health, unit
from worldloom.evaluation.measures import decibels, ssim_map
from worldloom.pipeline.progress import progress
from worldloom.prm.config import OpenLoopConfig
from worldloom.prm.decoder import Decoder
from worldloom.prm.play import episodes_by_game

CHANGED = 16  # levels by which a pixel must differ from the first frame's
GROUP_ROWS = 8192  # so that one game's scores can be read without the others


class GameModel(Protocol):
    """Its states are (B, T, D), its frames (B, T, H, W, 3) uint8, and its actions (B, T)."""

    def observe(self, frames: Tensor, actions: Tensor) -> Tensor:
        """The state at each frame."""

    def __call__(self, states: Tensor, actions: Tensor) -> Tensor:
        """The state after each."""

    def imagine(self, first: Tensor, actions: Tensor) -> Tensor:
        """The states that follow one (B, D), open loop."""


class WorldModel(Protocol):
    """What the checkpoint of any system of `prm.arms` holds."""

    def for_game(self, game: str) -> GameModel | None: ...


def cosine_error(predicted: Tensor, target: Tensor) -> Tensor:
    """1 - cos, (...,) for latents (..., D). It is no import of a loss, which a user may edit."""
    return 1 - F.cosine_similarity(predicted, target, dim=-1)


def pixel_scores(generated: np.ndarray, true: np.ndarray) -> dict[str, np.ndarray]:
    """By step (T,), for frames (B, T, H, W, 3) and the `true` ones, which have a first frame too.

    The `changed_` scores cover the pixels unlike that first frame's, and are NaN if none are.
    """
    changed = (np.abs(true[:, 1:].astype(np.int16) - true[:, :1]) > CHANGED) @ np.ones(3, bool)
    errors = (generated.astype(np.float32) - true[:, 1:]) / 255
    third = np.full(3, 1 / 3, np.float32)
    pairs = zip(np.concatenate(generated), np.concatenate(true[:, 1:]), strict=True)
    maps = {
        "l1": np.abs(errors) @ third,
        "l2": np.square(errors) @ third,
        "ssim": np.stack([ssim_map(*pair) for pair in pairs]).reshape(changed.shape),
    }
    area = changed.sum((0, 2, 3))
    scores = {name: values.mean((0, 2, 3)) for name, values in maps.items()}
    scores |= {
        f"changed_{name}": (values * changed).sum((0, 2, 3)) / np.where(area, area, np.nan)
        for name, values in maps.items()
    }
    return scores | {f"{part}psnr": decibels(scores[f"{part}l2"]) for part in ("", "changed_")}


def _episode(
    model: GameModel,
    decoder: Decoder,
    game: str,
    clips: np.ndarray,
    actions: np.ndarray,
    rng: np.random.Generator,
) -> tuple[pd.DataFrame, np.ndarray, dict[str, np.ndarray]]:
    """Scores by condition and step, the true latents, and the first clip's strip."""
    frames, steps = (torch.from_numpy(part).to(decoder.means.device) for part in (clips, actions))
    latents = model.observe(frames, steps)
    steps = steps[:, :-1]
    first, true = latents[:, 0], latents[:, 1:]
    shuffled = steps[:, rng.permutation(steps.shape[1])]
    predicted, confused = model.imagine(first.repeat(2, 1), torch.cat([steps, shuffled])).chunk(2)
    one_step = model(latents[:, :-1], steps)
    distances = {
        "distance": predicted - true,
        "one_step": one_step - true,
        "inherited": predicted - one_step,
    }

    tables = {"frozen": pd.DataFrame(pixel_scores(clips[:, :1].repeat(true.shape[1], 1), clips))}
    for name, guess in {
        "copy": first[:, None].expand_as(true),
        "shuffled": confused,
        "model": predicted,
    }.items():
        decoded = decoder.decode(guess, game)
        errors = {"cosine": cosine_error(guess, true), "mse": (guess - true).square().mean(2)}
        errors |= (
            {key: gap.norm(dim=2) for key, gap in distances.items()} if name == "model" else {}
        )
        tables[name] = pd.DataFrame(
            {key: e.mean(0).cpu().numpy() for key, e in errors.items()}
            | pixel_scores(decoded, clips)
        )
    table = pd.concat(tables, names=["condition", "step"]).reset_index()
    strip = {"true": clips[0], "decoded": decoded[0], "latents": predicted[0].float().cpu().numpy()}
    return table.assign(step=table.step + 1), latents.flatten(0, 1).cpu().numpy(), strip


@torch.no_grad()
def write_open_loop(
    model: WorldModel, decoder: Decoder, play: SequenceStore, config: OpenLoopConfig, out: Path
) -> None:
    """Write `steps.parquet`, `health.json` by group of games, and each game's first clip.

    `copy` repeats the first latent, and `frozen` the true first frame.
    """
    groups, tables = {record["game"]: record["group"] for record in play.records}, []
    seen: dict[str, dict[str, np.ndarray]] = {}
    with write_sequences(out / "strips", "strips") as strips:
        for game in progress(decoder.config.games, "open loop", "game"):
            names = episodes_by_game(play, "test")[game]
            own = model.for_game(game)
            found = []
            assert own
            shape = len(names), config.starts * (config.steps + 1), decoder.config.latent_dim
            latents = np.empty(shape, np.float32)
            for number, name in enumerate(names):
                rng = np.random.default_rng(list(name.encode()))  # the same clips for every arm
                frames, actions = (play.sequence(name, key)[:] for key in ("frames", "actions"))
                rows = rng.integers(
                    len(frames) - config.steps, size=(config.starts, 1)
                ) + np.arange(config.steps + 1)
                table, latents[number], strip = _episode(
                    own, decoder, game, frames[rows], actions[rows], rng
                )
                found.append(table)
                if name == names[0]:
                    strips.add({"name": game, "group": groups[game]}, **strip)
            seen.setdefault(groups[game], {})[game] = latents.reshape(-1, shape[-1])
            offsets = unit(latents)
            offsets -= offsets.mean((0, 1))
            rows_each = len(found[0])
            tables.append(
                pd.concat(found).assign(
                    episode=np.repeat(names, rows_each),
                    game=game,
                    group=groups[game],
                    spread=np.sqrt(np.square(offsets).sum(2).mean(1)).repeat(rows_each),
                )
            )
    pd.concat(tables).to_parquet(out / "steps.parquet", index=False, row_group_size=GROUP_ROWS)
    measures = {group: health(latents) for group, latents in seen.items()}
    write_json(
        out / "health.json",
        {group: asdict(h) | {"collapsed": h.collapsed} for group, h in measures.items()},
    )
