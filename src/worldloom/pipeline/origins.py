"""What a recipe's results came from. Its `eval` stage records that, for `worldloom compare`."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from worldloom.pipeline.fingerprints import PARAM, SIZES, recalled
from worldloom.pipeline.graph import CODE, RECIPES
from worldloom.pipeline.params import written_params

ORIGIN = "reports/{}/origin.json"
INPUTS = f"{CODE.as_posix()}/origins/{{}}"  # the fingerprint of all that leads to those results
STARTED_FROM = CODE / "started_from.json"
CONTENTS = " (contents)"  # follows the name of a source


@dataclass(frozen=True)
class Origin:
    """The blocks of params.yaml that the recipe reads, and a hash of each file and source."""

    params: dict[str, Any]
    files: dict[str, str]


def parse_fingerprint(text: bytes) -> dict[str, str]:
    lines = (line.partition(" ") for line in text.decode().splitlines())
    return {name: hash for hash, _, name in lines}


def record_origin(recipe: str) -> None:
    """The stage depends on the fingerprint, so a record that DVC restores is still true."""
    listed = parse_fingerprint(Path(INPUTS.format(recipe)).read_bytes())
    params = {key: block for key, block in written_params().items() if f"{key}{PARAM}" in listed}
    files = {name: hash for name, hash in listed.items() if not name.endswith(PARAM)}
    for source in (name.removesuffix(SIZES) for name in listed if name.endswith(SIZES)):
        from worldloom.pipeline.dvc_internals import content_hash

        files[source + CONTENTS] = content_hash(source)
    record = json.dumps(asdict(Origin(params, files)), indent=2, default=str)
    Path(ORIGIN.format(recipe)).write_text(record)


def note_start() -> None:
    """Before an experiment replaces any results, keep their records among its own outputs.

    One that runs in a copy finds them in the project, unless its dvc.lock has brought them along.
    """
    if "DVC_EXP_NAME" in os.environ:
        project = Path(os.environ.get("DVC_ROOT", ""))
        paths = {recipe: Path(ORIGIN.format(recipe)) for recipe in RECIPES}
        held = {name: recalled(path) or recalled(project / path) for name, path in paths.items()}
        STARTED_FROM.write_text(json.dumps({name: own for name, own in held.items() if own}))
