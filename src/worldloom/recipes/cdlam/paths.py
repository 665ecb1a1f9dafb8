"""Where the `cdlam` stages write, as dvc.yaml declares it."""

from pathlib import Path

DATA = Path("data/cdlam")
WORLD = DATA / "world"
DECODED = DATA / "decoded"
VIDEOS = DATA / "videos"
MASKS = DATA / "masks"
VERBS = DATA / "verbs"
CLIPS = DATA / "clips"
PRETRAINED = DATA / "pretrained"
ARMS = DATA / "arms"
LAMS = DATA / "lams"
AUDITS = DATA / "audits"
LATENTS = DATA / "latents"
ACWMS = DATA / "acwms"
BRIDGES = DATA / "bridges"
ADAPTED = DATA / "adapted"
ROLLOUTS = DATA / "rollouts"
POLICIES = DATA / "policies"
CLONED = DATA / "cloned"
SCORES = DATA / "scores"

REPORTS = Path("reports/cdlam")
CURVES = REPORTS / "curves"

NO_POLICIES = (
    "Ranking policies needs the built-in robot at its own frame rate, with absolute actions and no "
    "delay, and cdlam.eval.policy_scenes above 0."
)
NO_CLONING = (
    "Cloning a policy needs the built-in robot at its own frame rate, with absolute actions and no "
    "delay, and cdlam.cloning.scenes above 0."
)
FEW_LABELS, TRUE_LABELS = "the few labels alone", "all true labels"  # no arm's name has a space
NO_STAGE_3 = "No source has actions, so Stage 3 is left out."
NO_COMMANDS = "No source has actions, and this world model is driven by commands."
NO_LAM = "This arm's world model is driven by commands, so it has no LAM."
NO_LATENTS = "Every arm is driven by commands, so none has latent actions."


def bridge_folder(path: Path) -> Path:
    """The recipe keeps a bridge under `model`, beside its scores. A user may name either."""
    return path / "model" if (path / "model").is_dir() else path
