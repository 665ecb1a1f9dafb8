"""The entry point that every stage script shares."""

import sys
from collections.abc import Callable

from worldloom.errors import WorldloomError


def run(main: Callable[..., None]) -> None:
    """Call `main` with the command's arguments. Bad input ends in one line, not a traceback."""
    try:
        main(*sys.argv[1:])
    except WorldloomError as error:
        sys.exit(f"error: {error}")
