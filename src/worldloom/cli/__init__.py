"""The `worldloom` program. A stage goes to the fork server before the commands are imported."""

import sys

from worldloom.pipeline.errors import WorldloomError, describe, exit_on_signals
from worldloom.pipeline.warm_start import continue_in_a_fork


def main() -> None:
    # Fingerprinting runs every time, and often alone.
    if sys.argv[1:2] == ["stage"] and sys.argv[2:3] != ["fingerprints"]:
        continue_in_a_fork()

    from worldloom.cli.commands import app

    exit_on_signals()
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except (WorldloomError, OSError) as error:
        sys.exit(f"error: {describe(error)}")
