"""Which of the recipe's arms ran, and why the others did not."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from worldloom.data.store.folders import read_json, why_skipped
from worldloom.data.store.manifests import read_manifest
from worldloom.pipeline.errors import WorldloomError
from worldloom.recipes.reason.paths import ARMS, CONTROLS, ROLLOUTS, VQA
from worldloom.recipes.runs import main_arm, own_arms, read_runs


@dataclass(frozen=True)
class Runs:
    """`arms` has the settings of those that were trained, and `left_out` why each other was not."""

    arms: dict[str, dict[str, Any]]
    seeds: list[int]
    left_out: dict[str, str]

    @classmethod
    def read(cls, names: list[str], seeds: list[int]) -> "Runs":
        reasons = {name: why_skipped(ROLLOUTS / f"{name}-{seeds[0]}") for name in names}
        left_out = {name: reason for name, reason in reasons.items() if reason}
        if len(left_out) == len(names):
            raise WorldloomError(f"no arm could be trained. {names[0]}: {left_out[names[0]]}")
        arms = {n: read_json(ARMS / f"{n}.json")["arm"] for n in names if n not in left_out}
        return cls(arms, seeds, left_out)

    @property
    def main(self) -> str:
        return main_arm(list(self.arms), "cjepa")

    @property
    def own(self) -> dict[str, bool]:
        """The user's arms but the main one, and whether each reads the same slots as that."""
        names = [name for name in own_arms("reason") if name in self.arms and name != self.main]
        return {n: self.arms[n]["encoder"] == self.arms[self.main]["encoder"] for n in names}

    def why_no_answers(self, name: str) -> str | None:
        return why_skipped(VQA / f"{name}-{self.seeds[0]}")

    @property
    def no_vqa(self) -> str | None:
        return self.why_no_answers(self.main)

    @property
    def answering(self) -> list[str]:
        """The arms and controls that answered questions."""
        return [name for name in (*self.arms, *CONTROLS) if not self.why_no_answers(name)]

    @property
    def by_programs(self) -> bool:
        """Whether the answers are the program reasoner's, and not ALOE's."""
        model = VQA / f"{self.main}-{self.seeds[0]}/model"
        return not self.no_vqa and read_manifest(model, "checkpoint")["model"] != "aloe"

    def rollouts(self, table: str, **options: Any) -> pd.DataFrame:
        """One of the rollout stage's tables, for the runs that have it."""
        file = f"{table}.parquet"
        arms = [arm for arm in self.arms if (ROLLOUTS / f"{arm}-{self.seeds[0]}" / file).exists()]
        return read_runs(ROLLOUTS, file, arms, self.seeds, **options) if arms else pd.DataFrame()
