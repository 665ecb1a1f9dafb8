"""The source `built-in`, and guarding the folders that the built-in worlds are written to.

DVC clears a stage's output before the stage starts, so a user's files in one would be lost.
"""

import hashlib
from pathlib import Path

from worldloom.pipeline import resume
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.fingerprints import recalled, remember
from worldloom.pipeline.graph import GRAPH_FILE
from worldloom.pipeline.links import file_states
from worldloom.pipeline.params import BUILT_IN, PARAMS_FILE, WORLDS, read_yaml

CHECKED = resume.ROOT / "worlds.json"
NOTE = "A source of this name is simulated. DVC wants every source to be a path, so this is one.\n"


def _unrecorded(recipe: str) -> list[Path]:
    """The world's files that are not as dvc.lock has them."""
    from worldloom.pipeline.dvc_internals import recorded_files

    if (recorded := recorded_files(f"{recipe}_data")) is None:
        return []
    files = (Path(name) for name, *_ in file_states(WORLDS[recipe]))
    return [file for file in files if file not in recorded or recorded[file] != _md5(file)]


def _md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def _state(recipe: str) -> str | None:
    states = file_states(WORLDS[recipe])
    return hashlib.sha256(ascii(states).encode()).hexdigest() if states else None


def note_world(recipe: str) -> None:
    """All that the folder now holds is the simulator's."""
    remember(CHECKED, recalled(CHECKED) | {recipe: _state(recipe)})


def prepare_worlds() -> None:
    """Before any stage that simulates."""
    graph = read_yaml(GRAPH_FILE)["stages"]
    Path(BUILT_IN).write_text(NOTE)
    for recipe, folder in WORLDS.items():
        if f"{recipe}_data" in graph and _state(recipe) not in (
            None,
            recalled(CHECKED).get(recipe),
        ):
            if found := _unrecorded(recipe):
                raise WorldloomError(
                    f"{folder} holds {len(found)} file(s) that the simulator did not write, such "
                    f"as {found[0].relative_to(folder)}, and DVC would delete them. Move them "
                    f"out of the project, and name their folder as a source in {PARAMS_FILE}."
                )
            note_world(recipe)
