"""The `worldloom` program. A stage goes to the fork server before the commands are imported."""

import sys

from worldloom.pipeline.warm_start import continue_in_a_fork


def main() -> None:
    # Fingerprinting runs every time, and often alone.
    if sys.argv[1:2] == ["stage"] and sys.argv[2:3] != ["fingerprints"]:
        continue_in_a_fork()

    from worldloom import cli

    cli.main()


if __name__ == "__main__":
    main()
