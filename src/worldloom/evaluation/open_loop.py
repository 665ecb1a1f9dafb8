"""Open-loop prediction on test episodes, scored in the game's state, in latents and in pixels."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from worldloom.data.store.folders import write_json
from worldloom.data.store.sequences import SequenceStore, SequenceWriter, write_sequences
from worldloom.data.worlds.atari_memory import PART_NAMES
from worldloom.evaluation.game_state import LatentModel, Probe, Truth, WorldModel, fit_probes
from worldloom.evaluation.horizons import PIXEL_STEP, health, state_step, unit
from worldloom.evaluation.measures import decibels, ssim_map
from worldloom.pipeline.progress import progress
from worldloom.prm.config import OpenLoopConfig
from worldloom.prm.decoder import Decoder
from worldloom.prm.play import episodes_by_game

CHANGED = 16  # levels by which a pixel must differ from the first frame's
GROUP_ROWS = 8192  # so that one game's scores can be read without the others
CLIPS_AT_ONCE = 16

Errors = dict[tuple[str, str], np.ndarray]  # by condition and score, (clips, steps)


def cosine_error(predicted: Tensor, target: Tensor) -> Tensor:
    """1 - cos, (...,) for latents (..., D). It is no import of a loss, which a user may edit."""
    return 1 - F.cosine_similarity(predicted, target, dim=-1)


def pixel_scores(generated: np.ndarray, true: np.ndarray) -> dict[str, np.ndarray]:
    """Each (B, T), for frames (B, T, H, W, 3) and the `true` ones, which have a first frame too.

    `changed_l2` covers the pixels unlike that first frame's, and is NaN if none are. The others are
    the paper's, and are NaN past its step.
    """
    changed = (np.abs(true[:, 1:].astype(np.int16) - true[:, :1]) > CHANGED) @ np.ones(3, bool)
    errors = (generated.astype(np.float32) - true[:, 1:]) / 255
    squares = np.square(errors) @ np.full(3, 1 / 3, np.float32)
    first = np.s_[:, :PIXEL_STEP]
    pairs = zip(np.concatenate(generated[first]), np.concatenate(true[:, 1:][first]), strict=True)
    scores = {
        "l1": np.abs(errors[first]).mean((2, 3, 4)),
        "l2": squares[first].mean((2, 3)),
        "psnr": decibels(squares[first].mean((2, 3))),
        "ssim": np.reshape([ssim_map(*pair).mean() for pair in pairs], (len(true), -1)),
    }
    later = (0, 0), (0, max(0, generated.shape[1] - PIXEL_STEP))
    area = changed.sum((2, 3))
    return {name: np.pad(own, later, constant_values=np.nan) for name, own in scores.items()} | {
        "changed_l2": (squares * changed).sum((2, 3)) / np.where(area, area, np.nan)
    }


def position_errors(guesses: dict[str, np.ndarray], true: np.ndarray) -> dict[str, np.ndarray]:
    """Distances (B, T) of positions (B, T, k) from the `true` ones, which have the start too.

    Staying `still` is added. Every condition is NaN where the part is absent then or at the start.
    """
    still = np.linalg.norm(true[:, 1:] - true[:, :1], axis=2)
    errors = {name: np.linalg.norm(guess - true[:, 1:], axis=2) for name, guess in guesses.items()}
    return {name: own + 0 * still for name, own in errors.items()} | {"still": still}


@dataclass
class _Game:
    """One game's test, for one model."""

    name: str
    model: LatentModel
    decoder: Decoder
    probes: dict[str, Probe]
    context: int

    def score(
        self,
        clips: np.ndarray,
        actions: np.ndarray,
        others: np.ndarray,
        true: dict[str, np.ndarray],
    ) -> tuple[Errors, np.ndarray, dict[str, np.ndarray]]:
        """The errors, the true latents, and the first clip's strip.

        Clips (B, K + T, H, W, 3) and their actions start with the K frames of context. The `others`
        are other clips' actions (B, T), and `true` has each part's positions (B, 1 + T, k).
        """
        model, now = self.model, self.context - 1
        device = self.decoder.means.device
        frames, steps, other = (torch.from_numpy(x).to(device) for x in (clips, actions, others))
        latents = model.observe(frames, steps)[:, now:].float()
        future, plans = latents[:, 1:], torch.stack([steps[:, now:-1], other], 1)
        found = model.foresee(frames[:, : now + 1], steps[:, :now], plans).float()
        guesses = {"model": found[:, 0], "shuffled": found[:, 1]}
        if now:
            alone = model.foresee(frames[:, now, None], steps[:, :0], plans[:, :1])
            guesses["one_frame"] = alone[:, 0].float()
        one_step = model.next_states(frames[:, :-1], steps[:, :-1])[:, now:].float()

        in_latents = {
            ("model", "distance"): (guesses["model"] - future).norm(dim=2),
            ("model", "one_step"): (one_step - future).norm(dim=2),
            ("model", "inherited"): (guesses["model"] - one_step).norm(dim=2),
        }
        for name, guess in (guesses | {"copy": latents[:, :1].expand_as(future)}).items():
            in_latents[name, "cosine"] = cosine_error(guess, future)
            in_latents[name, "mse"] = (guess - future).square().mean(2)
        errors = {key: own.cpu().numpy() for key, own in in_latents.items()}

        decoded = self.decoder.decode(guesses["model"], self.name)
        strip = {"true": clips[0, now:], "decoded": decoded[0]}
        copied = self.decoder.decode(latents[:, :1], self.name)
        for name, shown in {
            "model": decoded,
            "copy": copied,
            "frozen": clips[:, now, None],
        }.items():
            scores = pixel_scores(np.broadcast_to(shown, decoded.shape), clips[:, now:])
            errors |= {(name, score): own for score, own in scores.items()}

        for part, probe in self.probes.items():
            read = {n: probe(model.comparable(g)) for n, g in (guesses | {"probe": future}).items()}
            errors |= {(n, part): own for n, own in position_errors(read, true[part]).items()}
            strip[part] = read["model"][0]
        return errors, latents.cpu().numpy(), strip


def _by_step(errors: Errors, episodes: np.ndarray) -> pd.DataFrame:
    """A row for each episode, condition and step, with the mean over the episode's clips."""
    steps = pd.RangeIndex(1, 1 + next(iter(errors.values())).shape[1], name="step")
    columns = {
        key: pd.DataFrame(own, episodes, steps).groupby(level=0, sort=False).mean().stack()
        for key, own in errors.items()
    }
    table = pd.DataFrame(columns).stack(0).rename_axis(["episode", "step", "condition"])
    return table.reindex(columns=table.columns.union(PART_NAMES)).astype(float).reset_index()


def _test_game(
    game: _Game, play: SequenceStore, truth: Truth, config: OpenLoopConfig, strips: SequenceWriter
) -> tuple[pd.DataFrame, np.ndarray]:
    """Its rows, with the positions' errors in the game's own units, and its true latents (n, D)."""
    names = episodes_by_game(play, "test")[game.name]
    length = config.context + config.steps
    clips = [
        (name, start + np.arange(length))
        for name in names
        # Every arm gets the same clips.
        for start in np.random.default_rng(list(name.encode())).integers(
            len(play.sequence(name, "actions")) - length + 1, size=config.starts
        )
    ]
    actions = np.stack([play.sequence(name, "actions")[rows] for name, rows in clips])
    own = actions[:, config.context - 1 : -1]
    others = np.roll(own, own.size // 2)

    def positions(name: str, rows: np.ndarray, part: str) -> np.ndarray:
        unknown = np.full((rows[-1] + 1, len(game.probes[part].mean)), np.nan)
        return truth.positions(name).get(part, unknown)[rows[config.context - 1 :]]

    found = []
    for start in range(0, len(clips), CLIPS_AT_ONCE):
        block = np.s_[start : start + CLIPS_AT_ONCE]
        frames = np.stack([play.sequence(name, "frames")[rows] for name, rows in clips[block]])
        true = {p: np.stack([positions(*clip, p) for clip in clips[block]]) for p in game.probes}
        errors, latents, strip = game.score(frames, actions[block], others[block], true)
        found.append((errors, latents))
        if not start:
            strips.add({"name": game.name, "rom": truth.roms.get(names[0])}, **strip)
    errors = {key: np.concatenate([own[key] for own, _ in found]) for key in found[0][0]}
    table = _by_step(errors, np.repeat(names, config.starts))
    latents = np.concatenate([own for _, own in found])
    offsets = unit(latents).reshape(len(names), -1, latents.shape[2])
    spread = np.sqrt(np.square(offsets - offsets.mean((0, 1))).sum(2).mean(1))
    spreads = table.episode.map(dict(zip(names, spread, strict=True)))
    return table.assign(spread=spreads, game=game.name), latents.reshape(-1, latents.shape[2])


@torch.no_grad()
def write_open_loop(
    model: WorldModel, decoder: Decoder, play: SequenceStore, truth: Truth,
    config: OpenLoopConfig, out: Path,
) -> None:  # fmt: skip
    """Write `steps.parquet`, `health.json` by group of games, and each game's first clip.

    `copy` repeats the first latent, `frozen` the true first frame, and `still` the true position.
    A part's errors are shares of staying still's in that game, which `units.json` has, so that a
    game of large moves counts no more than another.
    """
    groups, tables = {record["game"]: record["group"] for record in play.records}, []
    seen: dict[str, dict[str, np.ndarray]] = {}
    units = {}
    with write_sequences(out / "strips", "strips") as strips:
        for name in progress(decoder.config.games, "open loop", "game"):
            own = model.for_game(name)
            assert own
            probes = fit_probes(own, play, truth, name, decoder.means.device)
            game = _Game(name, own, decoder, probes, config.context)
            table, latents = _test_game(game, play, truth, config, strips)
            seen.setdefault(groups[name], {})[name] = latents
            is_unit = (table.condition == "still") & (table.step == state_step(config.steps))
            moved = table[is_unit][list(PART_NAMES)].mean()
            table[list(PART_NAMES)] /= moved.where(moved > 0)
            units[name] = moved[moved > 0].to_dict()
            tables.append(table.assign(group=groups[name]))
    pd.concat(tables).to_parquet(out / "steps.parquet", index=False, row_group_size=GROUP_ROWS)
    write_json(out / "units.json", units)
    measures = {group: health(latents) for group, latents in seen.items()}
    write_json(
        out / "health.json",
        {group: asdict(h) | {"collapsed": h.collapsed} for group, h in measures.items()},
    )
