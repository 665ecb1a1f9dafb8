"""Where the `prm` stages write, as dvc.yaml declares it."""

from pathlib import Path

DATA = Path("data/prm")
PLAY = DATA / "play"
TRUTH = DATA / "truth"
GOALS = DATA / "goals"
ARMS = DATA / "arms"
MODELS = DATA / "models"
DECODERS = DATA / "decoders"
ADAPTED = DATA / "adapted"
ROLLOUTS = DATA / "rollouts"

REPORTS = Path("reports/prm")
CURVES = REPORTS / "curves"
