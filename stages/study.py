"""Keep a study's results where a later preset will not replace them."""

import shutil
from pathlib import Path

from worldloom.stage import run
from worldloom.store.folders import staged

KEPT = ("index.html", "metrics.json", "claims.json", "results.parquet")


def main(name: str, recipe: str) -> None:
    with staged(Path("reports/studies", name)) as folder:
        for file in KEPT:
            shutil.copyfile(Path("reports", recipe, file), folder / file)


if __name__ == "__main__":
    run(main)
