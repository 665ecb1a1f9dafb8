"""The outputs of a recipe's arms and seeds."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet as pq

from worldloom.pipeline.params import read_params
from worldloom.pipeline.systems import own_parts


def main_arm(arms: list[str], usual: str) -> str:
    """The arm that the floor claims and the headline figures are about."""
    return usual if usual in arms else arms[0]


def own_arms(recipe: str) -> list[str]:
    """Those that name a user's system or encoder."""
    return list(own_parts(read_params(), recipe, "arms"))


def read_runs(
    folder: Path, file: str, arms: list[str], seeds: list[int], **options: Any
) -> pd.DataFrame:
    """Every `folder/<arm>-<seed>/file`, as one table. `options` are those of `pq.read_table`."""

    def read(arm: str, seed: int) -> pd.DataFrame:
        # Each of Arrow's threads would keep a heap of its own.
        table = pq.read_table(folder / f"{arm}-{seed}" / file, use_threads=False, **options)
        return pd.DataFrame(table.to_pandas(use_threads=False)).assign(arm=arm, seed=seed)

    return pd.concat((read(arm, seed) for arm in arms for seed in seeds), ignore_index=True)
