"""`worldloom preset`."""

from typing import Annotated

import typer

from worldloom.cli.arguments import PRESETS


def preset(name: Annotated[str, typer.Argument(help=PRESETS)]) -> None:
    """Rewrite params.yaml from a preset, keeping your sources and machine settings."""
    from worldloom.pipeline.params import PARAMS_FILE
    from worldloom.pipeline.presets import apply_preset

    print("\n".join(apply_preset(PARAMS_FILE, name)) or f"{PARAMS_FILE} already is {name}.")
