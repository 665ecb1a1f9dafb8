"""Test one model: open loop, in steering the player, and in learning a new game."""

from worldloom.data.store.checkpoints import load_configured
from worldloom.data.store.folders import read_json, staged, write_skipped
from worldloom.data.store.sequences import SequenceStore
from worldloom.data.worlds.games import PlayConfig
from worldloom.evaluation.game_state import Truth
from worldloom.evaluation.open_loop import write_open_loop
from worldloom.evaluation.steering import steering_trials
from worldloom.pipeline.arms import training_seed
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.pipeline.systems import configured
from worldloom.prm.config import OpenLoopConfig, SteeringConfig
from worldloom.prm.decoder import Decoder
from worldloom.recipes.prm import paths
from worldloom.recipes.prm.adaptation import adaptation_errors
from worldloom.training.hardware import Hardware
from worldloom.training.loop import Run


def roll_out(arm: str, seed: str) -> None:
    """Predict the test episodes open loop with one model, and steer to the goals with it."""
    name = f"{arm}-{seed}"
    play = SequenceStore(paths.PLAY, "episodes")
    hardware = param("hardware", Hardware)
    model = load_configured(paths.MODELS / name, "prm.arms", arm).to(hardware.torch_device())
    decoder = Decoder.load(paths.DECODERS / name).to(hardware.torch_device())
    truth, goals = Truth(SequenceStore(paths.TRUTH, "states")), SequenceStore(paths.GOALS, "goals")
    config, games = param("prm.eval", OpenLoopConfig), param("prm.play", PlayConfig)
    steering = param("prm.steering", SteeringConfig | None, None)
    with staged(paths.ROLLOUTS / name) as folder, hardware.autocast():
        write_open_loop(model, decoder, play, truth, config, folder)
        trials = steering_trials(
            model, goals, games, steering, config.context, decoder.means.device
        )
        trials.to_parquet(folder / "steering.parquet", index=False)


def adapt(arm: str, seed: str) -> None:
    """Teach one arm's model each unseen game from a few episodes, beside a fresh model."""
    name = f"{arm}-{seed}"
    out = paths.ADAPTED / name
    if not (config := read_json(paths.ARMS / f"{arm}.adapt.json")):
        return write_skipped(out, "This arm has no `adapt` block.")
    training = Run(param("hardware", Hardware), training_seed(arm, seed), out / "curves")
    play = SequenceStore(paths.PLAY, "episodes")
    block = read_json(paths.ARMS / f"{arm}.json") | {"adapt": config}
    settings = configured("prm.arms", arm).settings(block)
    pretrained = load_configured(paths.MODELS / name, "prm.arms", arm)
    errors = adaptation_errors(pretrained, play, settings, training)
    errors.to_parquet(out / "errors.parquet", index=False)


if __name__ == "__main__":
    run(roll_out, adapt)
