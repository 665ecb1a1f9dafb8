"""Choose the goals to steer to, and try them by chance and with the emulator."""

from worldloom.data.store.sequences import SequenceStore
from worldloom.data.worlds.games import PlayConfig
from worldloom.evaluation.game_state import Truth
from worldloom.evaluation.steering import write_goals
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.prm.config import SteeringConfig
from worldloom.recipes.prm import paths


def main() -> None:
    play, truth = SequenceStore(paths.PLAY, "episodes"), Truth(SequenceStore(paths.TRUTH, "states"))
    config = param("prm.steering", SteeringConfig | None, None)
    write_goals(paths.GOALS, play, truth, param("prm.play", PlayConfig), config, param("seed", int))


if __name__ == "__main__":
    run(main)
