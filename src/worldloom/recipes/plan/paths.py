"""Where the `plan` stages write, as dvc.yaml declares it."""

from pathlib import Path

DATA = Path("data/plan")
WORLD = DATA / "world"
TASK = DATA / "task.json"  # only so that DVC sees a change of the task
EPISODES = DATA / "decoded/episodes"
CONTROLS = DATA / "decoded/controls"
TRUTH = DATA / "decoded/truth"
GOALS = DATA / "goals"
ENCODERS = DATA / "encoders"
SLOTS = DATA / "slots"
GRADES = DATA / "grades"
ARMS = DATA / "arms"
PREDICTORS = DATA / "predictors"
TRIALS = DATA / "trials"

REPORTS = Path("reports/plan")
CURVES = REPORTS / "curves"

# Takes the place of an encoder's name for the ceiling, whose slots are the simulator's state.
STATE = "state"
# Policies with no model. They take the place of an arm's name under TRIALS.
FLOORS = ("random", "no_action")
