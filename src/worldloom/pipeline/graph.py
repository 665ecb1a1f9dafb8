"""Where dvc.yaml, DVC's settings and the stage scripts are, and how a command names its script."""

import re
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# A wheel carries them inside the package; a checkout has them at its root.
GRAPH_ROOT = _PACKAGE / "template" if (_PACKAGE / "template").is_dir() else _PACKAGE.parents[1]
GRAPH_FILE = Path("dvc.yaml")
CODE = Path("data/code")  # the fingerprints
RECIPES = ("reason", "plan", "cdlam", "prm")
STAGE = "DVC_STAGE"  # the variable in which DVC names the stage that it runs

CHECKOUT_COMMAND = r"PYTHONPATH=src python stages/(?:run\.py )?([\w/]+)(?:\.py)?"
PROJECT_COMMAND = r"worldloom stage ([\w/]+)"


def script_of(command: str) -> str | None:
    """Its path from GRAPH_ROOT."""
    found = re.search(CHECKOUT_COMMAND, command) or re.search(PROJECT_COMMAND, command)
    return f"stages/{found[1]}.py" if found else None
