"""The outputs of a recipe's arms and seeds."""

from pathlib import Path
from typing import Any

import pandas as pd


def main_arm(arms: list[str], usual: str) -> str:
    """The arm that the floor claims and the headline figures are about."""
    return usual if usual in arms else arms[0]


def read_runs(
    folder: Path, file: str, arms: list[str], seeds: list[int], **options: Any
) -> pd.DataFrame:
    """Every `folder/<arm>-<seed>/file`, as one table. `options` are `read_parquet`'s."""
    return pd.concat(
        (
            pd.read_parquet(folder / f"{arm}-{seed}" / file, use_threads=False, **options).assign(
                arm=arm, seed=seed
            )
            for arm in arms
            for seed in seeds
        ),
        ignore_index=True,
    )
