"""Where the `reason` stages write, as dvc.yaml declares it."""

from pathlib import Path

DATA = Path("data/reason")
WORLD = DATA / "world"
EPISODES = DATA / "decoded/episodes"
QUESTIONS = DATA / "decoded/questions"
TRUTH = DATA / "decoded/truth"
ANNOTATIONS = DATA / "decoded/annotations"
ENCODERS = DATA / "encoders"
SLOTS = DATA / "slots"
GRADES = DATA / "grades"
OBJECTS = DATA / "objects"
ARMS = DATA / "arms"
PREDICTORS = DATA / "predictors"
ROLLOUTS = DATA / "rollouts"
PROBES = DATA / "probes"
VQA = DATA / "vqa"

REPORTS = Path("reports/reason")
CURVES = REPORTS / "curves"

# Runs of the reasoner that have no predictor. They take the place of an arm's name under VQA.
CONTROLS = ("question_only", "no_rollout")
