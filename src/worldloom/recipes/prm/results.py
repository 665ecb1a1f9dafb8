"""Every arm's scores as curves, each score's test, and the figures."""

import json
from collections.abc import Callable
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from worldloom.data.store.folders import read_json
from worldloom.data.store.manifests import digest
from worldloom.data.store.sequences import SequenceStore
from worldloom.data.worlds.atari_memory import PART_NAMES, PLAYER
from worldloom.evaluation.horizons import (
    FLOOR_STEP,
    STATE_STEP,
    flattening_step,
    growth_constants,
    state_step,
    useful_horizon,
)
from worldloom.evaluation.intervals import Estimate
from worldloom.evaluation.scores import Scores
from worldloom.evaluation.settings import Settings
from worldloom.prm.config import OpenLoopConfig
from worldloom.recipes.definitions import Definitions, content_hash, value_hash
from worldloom.recipes.prm.paths import MODELS
from worldloom.recipes.runs import main_arm, read_runs

STEPS, STARTS, CONTEXT = "prm.eval.steps", "prm.eval.starts", "prm.eval.context"
GAMES = {f"prm.games.{group}": group for group in ("known", "unseen")}
SIZE, COUNT = "prm.play.size", "prm.play.episodes.test"
PLAY, GOALS, LATENTS = "test play", "goals", "latent space"
CLIPS = STEPS, STARTS, CONTEXT, SIZE, *GAMES, COUNT, PLAY

WORST = 2  # times the error of staying still, that a game counts for
PREDICTED = "model", "one_frame", "shuffled"
# By score, the conditions that it is measured under.
CONDITIONS = {
    **dict.fromkeys(PART_NAMES, (*PREDICTED, "still", "probe")),
    **dict.fromkeys(["cosine", "mse"], (*PREDICTED, "copy")),
    **dict.fromkeys(["distance", "one_step", "inherited"], ("model",)),
    **dict.fromkeys(["l1", "l2", "psnr", "ssim", "changed_l2"], ("model", "copy", "frozen")),
}
SUCCESSES = ["steering_success", "random_success", "emulator_success"]

DEFINITIONS = Definitions(
    {
        rf"\w+_({'|'.join(PART_NAMES)}|l1|l2|psnr|ssim)|player_error": CLIPS,
        r"\w+_(cosine|mse|distance|one_step|inherited)": (*CLIPS, LATENTS),
        "spread": CLIPS,  # of unit latents, so it means the same in every space
        "|".join(SUCCESSES): (CONTEXT, SIZE, GOALS),
    },
    facts="game|group",
)


def _capped(rows: pd.DataFrame) -> pd.DataFrame:
    """A game's errors in positions are scaled down to where their mean is at most WORST.

    Where a player hardly moves, a model that has lost it may be many times worse than staying
    still, and that one game would decide the mean.
    """
    keys = [key for key in ("seed", "game", "condition", "step") if key in rows]
    most = WORST * np.maximum(1, rows.step / STATE_STEP)
    parts = (part for part in PART_NAMES if part in rows)
    means = {part: rows.groupby(keys)[part].transform("mean") for part in parts}
    return rows.assign(**{p: rows[p] / np.maximum(1, mean / most) for p, mean in means.items()})


def _alike_by_game(name: str, values: pd.DataFrame, games: pd.Series) -> Scores:
    """Every game weighs the same, however many episodes it has. `games` is by episode."""
    own = games[values.index]
    return Scores(name, values, 1 / own.map(own.value_counts()).astype(float))


class OpenLoop:
    """What each arm's rollout stage wrote."""

    def __init__(self, folder: Path, arms: list[str], seeds: list[int]) -> None:
        self.folder = folder
        self.arms = arms
        self.seeds = seeds
        self.health = pd.DataFrame(
            {"arm": arm, "group": group, **found}
            for arm in arms
            for seed in seeds
            for group, found in read_json(folder / f"{arm}-{seed}/health.json").items()
        )
        self.main = main_arm(arms, "prm_stable")
        self.groups = {arm: list(own.group.unique()) for arm, own in self.health.groupby("arm")}
        self.table = cache(self._table)
        rows = self.steps(self.main, "episode", "game", "step", condition="model")
        self.games = rows.groupby("episode", sort=False).game.first()
        self.state_step = state_step(rows.step.max())
        self.trials = read_runs(folder, "steering.parquet", arms, seeds)

    def steps(self, arm: str, *columns: str, **where: str) -> pd.DataFrame:
        """An arm's scores by episode, condition and step. They are large, so ask for a part."""
        return read_runs(
            self.folder, "steps.parquet", [arm], self.seeds, columns=list(columns) or None,
            filters=[(key, "==", value) for key, value in where.items()] or None,
        )  # fmt: skip

    def collapsed(self, arm: str, group: str = "known") -> bool:
        """With any seed. Collapse on the games that it trained on counts against it everywhere."""
        own = self.health[(self.health.arm == arm) & self.health.group.isin(["known", group])]
        return bool(own.collapsed.any())

    def _table(self, arm: str, group: str, condition: str, score: str) -> pd.DataFrame:
        """Episodes by (step, seed)."""
        if arm not in self.arms:
            return pd.DataFrame()
        rows = self.steps(arm, "episode", "game", "step", score, group=group, condition=condition)
        return _capped(rows).pivot(index="episode", columns=["step", "seed"], values=score)

    def runs(self) -> list[tuple[str, str]]:
        """Each arm with each group of games that it was scored on. The main arm comes first."""
        arms = sorted(self.arms, key=lambda arm: arm != self.main)
        return [(arm, group) for arm in arms for group in self.groups[arm]]

    def has(self, score: str, group: str = "known", condition: str = "model") -> bool:
        return not self.at(1, self.main, group, condition, score).values.empty

    def steered(self, arm: str, score: str = SUCCESSES[0]) -> Scores:
        return _alike_by_game(arm, Scores.of(self.trials, arm, score).values, self.games)

    def at(self, step: int, arm: str, group: str, condition: str, score: str) -> Scores:
        table = self.table(arm, group, condition, score)
        values = table if table.empty else table[step].dropna()
        return _alike_by_game(arm, values, self.games)

    def curve(
        self, arm: str, group: str, condition: str, score: str, less: str = ""
    ) -> dict[int, Estimate]:
        """A score by step, or its paired difference from the condition `less`."""
        table = self.table(arm, group, condition, score) - (
            self.table(arm, group, less, score) if less else 0
        )
        by_step = {step: table[step].dropna() for step in table.columns.unique("step")}
        return {
            step: _alike_by_game(arm, rows, self.games).estimate()
            for step, rows in by_step.items()
            if len(rows)
        }

    def means(self, arm: str, group: str, score: str) -> np.ndarray:
        return self.table(arm, group, "model", score).mean().groupby("step").mean().to_numpy()

    def horizon(self, arm: str, group: str, score: str, *controls: str) -> int:
        gaps = (self.curve(arm, group, "model", score, less=control) for control in controls)
        return useful_horizon(*(list(own.values()) for own in gaps))

    def summary(self, arm: str, group: str) -> dict[str, float | None]:
        """The player's figures are None where its position is not known."""
        player = self.at(self.state_step, arm, group, "model", PLAYER)
        is_known, collapsed = not player.values.empty, self.collapsed(arm, group)
        own = self.health[(self.health.arm == arm) & (self.health.group == group)]
        epsilon, lipschitz = growth_constants(
            *(self.means(arm, group, key) for key in ("distance", "one_step", "inherited"))
        )
        return {
            "collapsed": collapsed,
            "player_error": player.estimate().value if is_known else None,
            "useful_horizon": self.horizon(arm, group, PLAYER, "still", "shuffled")
            if is_known
            else None,
            "latent_horizon": 0 if collapsed else self.horizon(arm, group, "cosine", "copy"),
            "flattens_at": flattening_step(self.means(arm, group, "mse")),
            "cosine_error": float(self.means(arm, group, "cosine")[FLOOR_STEP - 1]),
            **own[["spread", "effective_rank", "within_game_share"]].mean().to_dict(),
            "epsilon": epsilon,
            "lipschitz": lipschitz,
        }

    def write_results(
        self, path: Path, attrs: Callable[[pd.DataFrame], dict[Any, Any]] = lambda _: {}
    ) -> None:
        """A row for each arm, seed and test episode. A `<condition>_<score>` is a list by step.

        `constant_latents` marks a collapsed arm. `attrs` gives the table's, from its first rows.
        """
        tables = (
            pa.Table.from_pandas(self._by_episode(arm, game), preserve_index=False)
            for arm in self.arms
            for game in self.steps(arm, "game").game.unique()
        )
        first = next(tables)
        # Under this key pandas keeps them, but it cannot write a table in parts.
        stored = {**first.schema.metadata, b"PANDAS_ATTRS": json.dumps(attrs(first.to_pandas()))}
        with pq.ParquetWriter(path, first.schema.with_metadata(stored)) as writer:
            for table in chain([first], tables):
                writer.write_table(table)

    def _by_episode(self, arm: str, game: str) -> pd.DataFrame:
        """Every game has the same columns, which are NaN where it lacks a score."""
        steps = _capped(self.steps(arm, game=game))
        key = ["arm", "seed", "episode", "game", "group", "spread"]
        wide = steps.set_index([*key, "condition", "step"]).unstack(["condition", "step"])
        rows = wide.index.to_frame(index=False).assign(constant_latents=self.collapsed(arm))
        every_step = sorted(steps.step.unique())
        for score, conditions in CONDITIONS.items():
            for condition in conditions:
                wanted = [(score, condition, step) for step in every_step]
                rows[f"{condition}_{score}"] = list(wide.reindex(columns=wanted).to_numpy(float))
        # It is the lead score, and a game that the model never saw is another test.
        errors = np.stack(list(rows[f"model_{PLAYER}"]))[:, self.state_step - 1]
        rows["player_error"] = np.where(rows.group == "known", errors, np.nan)
        return rows.merge(self.trials, "left", on=key[:4])


def metrics(found: OpenLoop) -> dict[str, object]:
    """The main arm's figures on known games at the top level, and the rest below."""

    def of(arm: str) -> dict[str, object]:
        unseen = {"unseen": found.summary(arm, "unseen")} if "unseen" in found.groups[arm] else {}
        steered = found.steered(arm)
        success = None if steered.values.empty else steered.estimate().value
        return {**found.summary(arm, "known"), SUCCESSES[0]: success, **unseen}

    return of(found.main) | {"arms": {arm: of(arm) for arm in found.arms if arm != found.main}}


def settings_used(
    play: SequenceStore,
    goals: SequenceStore,
    config: OpenLoopConfig,
    arms: list[str],
    seeds: list[int],
) -> dict[str, Settings]:
    """By arm. One that has models for only some games is paired with another on those."""
    tested = [record for record in play.records if record["split"] == "test"]
    shared = {
        STEPS: config.steps,
        STARTS: config.starts,
        CONTEXT: config.context,
        GOALS: value_hash(
            [[goal[key] for key in ("name", "reset", "goal", "reach")] for goal in goals.records]
        ),
        SIZE: play.details["size"],
        COUNT: sum(record["game"] == tested[0]["game"] for record in tested),
        PLAY: content_hash(play, play.names("test"), "frames", "actions"),
    }
    for name, group in GAMES.items():
        shared[name] = sorted({record["game"] for record in tested if record["group"] == group})
    return {
        arm: shared | {LATENTS: value_hash(digest(MODELS / f"{arm}-{min(seeds)}"))} for arm in arms
    }


def is_paper_data(play: SequenceStore) -> bool:
    """Whether every game is an Atari game, by an id of the ALE's."""
    games = {record["game"].rpartition(":")[2] for record in play.records}
    return all(game.startswith("ALE/") or game.endswith("NoFrameskip-v4") for game in games)
