"""The outputs of a recipe's arms and seeds, and their named scores."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet as pq

from worldloom.evaluation.claims import SYSTEM
from worldloom.evaluation.scores import Scores
from worldloom.evaluation.settings import settings_of
from worldloom.pipeline.arms import overlaid
from worldloom.pipeline.params import read_params
from worldloom.pipeline.systems import cdlam_systems, own_parts, places, system_of


def main_arm(arms: list[str], usual: str) -> str:
    """The arm that the floor claims and the headline figures are about."""
    return usual if usual in arms else arms[0]


def own_arms(recipe: str) -> list[str]:
    """Those that name a user's system or encoder."""
    return list(own_parts(read_params(), recipe, "arms"))


def systems_of_ours(recipe: str, *also: str) -> dict[str, list[str]]:
    """By arm, what it runs that is ours or a user's. Every arm runs those in `also`."""
    params = read_params()[recipe]

    def systems(kind: str, name: str) -> list[str]:
        system = system_of(f"{recipe}.{kind}", name, params[kind][name])
        is_ours = system.is_own or "ours" in system.traits
        return [f"{'the encoder' if kind == 'encoders' else SYSTEM} {system.name}"] * is_ours

    def pretrained(arm: str) -> list[str]:
        found = cdlam_systems(params, arm).values() if recipe == "cdlam" else ()
        return sorted({f"{SYSTEM} {s.name}" for s in found if s.is_own or "ours" in s.traits})

    def encoders(name: str | None) -> list[str]:
        if name is None or name in params.get("published_slots", ()):
            return []
        return systems("encoders", name) if name in params["encoders"] else [f"the encoder {name}"]

    return {
        arm: [
            *(systems("arms", arm) or pretrained(arm)),
            *encoders(block.get("encoder", params.get("encoder"))),
            *also,
        ]
        for arm, block in params["arms"].items()
    }


def fixed_arms(recipe: str) -> list[str]:
    """Those that only evaluate an `init`: in `cdlam` as their LAM, and elsewhere as their model."""
    params = read_params()[recipe]

    def is_fixed(arm: dict[str, Any]) -> bool:
        block = overlaid(params, arm)
        if recipe != "cdlam":
            return not block["train"]["steps"]
        if block["lam"].get("system") not in (None, *places()["cdlam.pretrain.lam"]):
            return block["lam"]["system"] not in ("flow", "features")
        first, second = block["pretrain"]["lam"]["train"], block["lam"]["train"]
        return not second["steps"] and bool(second.get("init") or not first["steps"])

    return [name for name, arm in params["arms"].items() if is_fixed(arm)]


def read_runs(
    folder: Path, file: str, arms: list[str], seeds: list[int], **options: Any
) -> pd.DataFrame:
    """Every `folder/<arm>-<seed>/file`, as one table. `options` are those of `pq.read_table`."""

    def read(arm: str, seed: int) -> pd.DataFrame:
        # Each of Arrow's threads would keep a heap of its own.
        table = pq.read_table(folder / f"{arm}-{seed}" / file, use_threads=False, **options)
        return pd.DataFrame(table.to_pandas(use_threads=False)).assign(arm=arm, seed=seed)

    return pd.concat((read(arm, seed) for arm in arms for seed in seeds), ignore_index=True)


def scores_of(results: pd.DataFrame, arm: str, score: str) -> Scores:
    """By episode and seed. They are empty where the arm has no such score."""
    return replace(_values(results, arm, score), settings=settings_of(results, arm, score))


def _values(results: pd.DataFrame, arm: str, score: str) -> Scores:
    if f"{score}_right" in results:
        return Scores.of(results, arm, f"{score}_right", per=f"{score}_total")
    if score not in results:
        return Scores.of(results.head(0), arm, score)
    # A row may hold a list by step, and an episode several rows.
    rows = results[["arm", "seed", "episode", score]].explode(score).astype({score: float})
    totals = rows.groupby(["arm", "seed", "episode"])[score].agg(["sum", "count"]).reset_index()
    return Scores.of(totals, arm, "sum", per="count")
