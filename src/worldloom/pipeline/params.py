"""Reading params.yaml into typed sections."""

import os
from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from functools import lru_cache, reduce
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar, overload

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, TypeAdapter, ValidationError
from ruamel.yaml import YAML, YAMLError

from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.resume import note

PARAMS_FILE = Path("params.yaml")
PINNED = "WORLDLOOM_PARAMS"  # the variable that names a running stage's own copy of them

BUILT_IN = "built-in"  # as a source, the recipe's simulated world
WORLDS = {recipe: Path("data", recipe, "world") for recipe in ("reason", "plan", "cdlam")}

# Arm and encoder names become folder names and words of a shell command.
NAME = r"^[A-Za-z][A-Za-z0-9_]*$"
Name = Annotated[str, StringConstraints(pattern=NAME)]

# A step's seed is a million times the run's, and must fit in 64 bits.
Seed = Annotated[int, Field(ge=0, lt=10**13)]
MAX_SIDE = 8192
Side = Annotated[int, Field(gt=0, le=MAX_SIDE)]  # of a frame, in pixels

# Keys of earlier releases, each with what takes its place.
RETIRED = {
    "relations": "give each arm `system: relational`, and these settings as its `options`",
    "geometry": "give this encoder `system: motion`",
    "poses": "give this encoder `system: motion`",
    "remedies": "give the arm `system: prm_stable`, and these settings as its `options`",
    "refit": "give the arm `system: prm_stable`, and `refit` among its `options`",
    "painter": "call it `video_transformer`, and give both models of `pretrain` `system: layered`",
}

T = TypeVar("T")


class Section(BaseModel):
    """A block of params.yaml. Unknown keys are errors."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    # Keys that leave a network's function as it is, and so need not be its `init` checkpoint's.
    # A subclass adds to its parents'.
    may_differ: ClassVar[tuple[str, ...]] = ()


@lru_cache(4)
def _parsed(text: bytes) -> Any:
    return YAML(typ="safe", pure=True).load(text)


def read_yaml(path: Path) -> Any:
    try:
        return parse_yaml(path.read_bytes(), path)
    except FileNotFoundError:
        raise WorldloomError(f"{path}: no such file. Run this in a project's folder.") from None


def parse_yaml(content: bytes, path: Path | str) -> Any:
    """As YAML 1.2, as DVC does, so that `1e-5` is a number."""
    try:
        return deepcopy(_parsed(content))
    except YAMLError as error:
        raise WorldloomError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None
    except ValueError as error:  # such as a date that does not exist
        raise WorldloomError(f"{path}: not valid YAML: {error}") from None
    except RecursionError:
        raise WorldloomError(f"{path}: its blocks or lists are nested too deeply") from None


def validate(kind: type[T], value: Any, key: str = "") -> T:
    """Build `kind` from the value at `key`, naming each bad key by its full path."""
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        problems = "; ".join(_describe(problem, key) for problem in error.errors())
        raise WorldloomError(f"{PARAMS_FILE}: {problems}") from None


def _describe(problem: Mapping[str, Any], key: str) -> str:
    path = ".".join(str(part) for part in (key, *problem["loc"]) if part != "")
    if problem["type"] == "extra_forbidden":
        if instead := RETIRED.get(str(problem["loc"][-1])):
            return f"{path} is no longer a key here: {instead}. See To upgrade in CHANGELOG.md"
        return f"unknown key {path}"
    if problem["type"] == "missing":
        return f"missing key {path}"
    if problem["type"] == "value_error":
        return f"{path}: {problem['ctx']['error']}".removeprefix(": ")
    return f"{path} is {problem['input']!r}: {problem['msg'].lower()}"


def value_at(params: Mapping[str, Any], key: str) -> Any:
    try:
        return reduce(lambda block, part: block[part], key.split("."), params)
    except (KeyError, TypeError):
        raise WorldloomError(f"{PARAMS_FILE}: missing key {key}") from None


def sources_in(params: Mapping[str, Any]) -> dict[str, str]:
    """By dotted key. A value of the wrong type is left for the params stage to explain."""
    found: dict[str, Any] = {}
    for key in ("reason.source", "plan.source", "cdlam.sources", "prm.source"):
        with suppress(WorldloomError):
            value = value_at(params, key)
            named = isinstance(value, Mapping) and key == "cdlam.sources"
            found |= {f"{key}.{name}": v for name, v in value.items()} if named else {key: value}
    return {key: source for key, source in found.items() if isinstance(source, str) and source}


def is_simulated(recipe: str, source: str) -> bool:
    """Whether a source is the recipe's own, by its name or by its folder."""
    world = WORLDS.get(recipe)
    return source == BUILT_IN or bool(world and Path(source).is_relative_to(world))


def with_worlds(params: Any) -> Any:
    """With the folder that the simulator writes in the place of each built-in source."""
    for key, source in sources_in(params).items():
        recipe, part, *name = key.split(".", 2)
        if source == BUILT_IN and recipe in WORLDS:  # prm plays straight into its store
            if name and name[0] not in ("human", "robot"):
                raise WorldloomError(f"{PARAMS_FILE}: {key}: only human and robot are {BUILT_IN}")
            folder = WORLDS[recipe].joinpath(*name).as_posix()
            params = deepcopy(params)
            block = params[recipe][part] if name else params[recipe]
            block[name[0] if name else part] = folder
    return params


def written_params() -> Any:
    """In a stage, as they were when it began."""
    return read_yaml(Path(os.environ.get(PINNED, PARAMS_FILE)))


def read_params() -> Any:
    return with_worlds(written_params())


def machine_param(key: str, kind: type[T], default: Any = ...) -> T:
    """A value that says how work is done, and on which no result depends."""
    params, (block, _, last) = read_params(), key.rpartition(".")
    is_absent = default is not ... and last not in value_at(params, block)
    return validate(kind, default if is_absent else value_at(params, key), key)


@overload
def param(key: str, kind: type[T], default: Any = ...) -> T: ...
@overload
def param(key: str, kind: Any, default: Any = ...) -> Any: ...  # a union
def param(key: str, kind: Any, default: Any = ...) -> Any:
    """The value at a dotted key of params.yaml. A stage declares each such key in dvc.yaml."""
    value = machine_param(key, kind, default)
    note((key, value))
    return value
