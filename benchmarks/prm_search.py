"""Search for settings under which PRM's published loss learns. Run it where `prm_arm` is built.

    python benchmarks/prm_search.py ARM 'lr: 0.003, lr_shares: {encoder: 0.03}' ...

Each argument overrides the arm's `train` block. Scores are on validation episodes, and the last
weights are kept: the lowest validation loss would pick the most collapsed.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from ruamel.yaml import YAML

from worldloom.data.store.folders import read_json
from worldloom.data.store.sequences import SequenceStore
from worldloom.pipeline.arms import overlaid
from worldloom.pipeline.params import param
from worldloom.pipeline.systems import configured
from worldloom.prm.model import Prm
from worldloom.prm.play import Play, episodes_by_game
from worldloom.recipes.prm import paths
from worldloom.recipes.prm.adaptation import few_step_errors
from worldloom.training.hardware import Hardware
from worldloom.training.loop import Run


def validation_scores(prm: Prm, play: SequenceStore) -> str:
    validation = episodes_by_game(play, "validation")
    games = {game: validation[game] for game in episodes_by_game(play, "train")}
    errors, found = few_step_errors(prm, play, games)
    model, shuffled, copy = errors[["model", "shuffled", "copy"]].mean()
    return (
        f"spread {found.spread:.3f}, rank {found.effective_rank:.1f}, within games "
        f"{found.within_game_share:.3f}{', COLLAPSED' * found.collapsed}; error over copying's "
        f"{model / copy:.2f}, over shuffled actions' {model / shuffled:.2f}"
    )


def main(name: str, *trials: str) -> None:
    play = SequenceStore(paths.PLAY, "episodes")
    system = configured("prm.arms", name)
    for trial in trials:
        changes = {"validations": 1} | YAML(typ="safe").load(f"{{{trial}}}")
        arm = system.settings(overlaid(read_json(paths.ARMS / f"{name}.json"), {"train": changes}))
        began = time.perf_counter()
        with TemporaryDirectory() as curves:
            prm = system.make(arm, Play.of(play), Run(param("hardware", Hardware), 0, Path(curves)))
        scores = validation_scores(prm.cpu().eval(), play)
        print(f"{trial}: {scores}; {time.perf_counter() - began:.0f} s", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
