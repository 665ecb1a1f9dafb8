"""Opening an arm's LAM and world models, whichever system they are of."""

from pathlib import Path
from typing import Any

from worldloom.cdlam.acwm import BaseAcwm
from worldloom.cdlam.lam import BaseLam
from worldloom.data.store.checkpoints import load_one_of
from worldloom.data.store.folders import read_json
from worldloom.data.store.sequences import LazySequence, SequenceStore
from worldloom.extensions.fixed_lams.base import FixedLam
from worldloom.extensions.planted_bias import PLANTED
from worldloom.pipeline.systems import configured_for
from worldloom.recipes.cdlam import paths
from worldloom.training.hardware import Hardware


def is_trained(arm: str) -> bool:
    """Whether its LAM is a network that Stage 1 trains."""
    return "models" in configured_for(arm, "lam").entry


def trained_lam(arm: str, seed: str) -> BaseLam:
    kinds = configured_for(arm, "lam").models()
    lam: BaseLam = load_one_of(paths.LAMS / f"{arm}-{seed}", *kinds, *PLANTED.values())
    return lam


def fixed_lam(arm: str, hardware: Hardware) -> FixedLam:
    system = configured_for(arm, "lam")
    lam: FixedLam = system.make(
        system.settings(read_json(paths.ARMS / arm / "own_lam.json")), hardware
    )
    return lam


def load_acwm(arm: str, path: Path) -> BaseAcwm:
    acwm: BaseAcwm = load_one_of(path, *configured_for(arm, "acwm").models())
    return acwm


class Decoded:
    """Every source's videos before they were brought to the models' size, by gathered name."""

    def __init__(self, videos: SequenceStore) -> None:
        sources = dict.fromkeys(row["source"] for row in videos.records)
        self.stores = {
            s: SequenceStore(paths.DECODED / s / "episodes", "episodes") for s in sources
        }
        self.records: dict[str, dict[str, Any]] = {
            f"{source}/{row['name']}": row | {"source": source}
            for source, store in self.stores.items()
            for row in store.records
        }

    def frames(self, name: str) -> LazySequence:
        record = self.records[name]
        return self.stores[record["source"]].sequence(record["name"], "frames")
