"""The top level of params.yaml."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    Field,
    ModelWrapValidatorHandler,
    PositiveInt,
    PrivateAttr,
    model_validator,
)

from worldloom.data.sources.splits import SplitConfig
from worldloom.data.sources.video import VideoConfig
from worldloom.data.store.folders import write_json
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import (
    PARAMS_FILE,
    Name,
    Section,
    Seed,
    read_params,
    validate,
    with_worlds,
)
from worldloom.training.hardware import Hardware


def _distinct(seeds: list[int]) -> list[int]:
    if len(set(seeds)) < len(seeds):
        raise ValueError("a seed is listed twice")
    return seeds


Seeds = Annotated[list[Seed], Field(min_length=1), AfterValidator(_distinct)]


class SharedParams(Section):
    """Each recipe narrows its own sections, so that it is not held up by another's."""

    preset: str
    studies: dict[Name, Literal["reason", "plan", "cdlam", "prm"]]
    seed: Seed
    split: SplitConfig
    video: VideoConfig
    hardware: Hardware
    processes: PositiveInt
    mask: Any
    reason: Any
    plan: Any
    cdlam: Any
    prm: Any

    _given: Any = PrivateAttr()  # the file as it was read, which is what a stage resolves arms from

    @model_validator(mode="wrap")
    @classmethod
    def _keep_given(cls, given: Any, checked: ModelWrapValidatorHandler[Self]) -> Self:
        params = checked(with_worlds(given))
        params._given = given
        return params


Params = TypeVar("Params", bound=SharedParams)


@contextmanager
def checking(kind: type[Params], folder: Path) -> Iterator[Params]:
    """Check params.yaml, let the block check more, and then record in `folder` that all is well."""
    params = validate(kind, read_params())
    params.hardware.require_present(params.processes)
    yield params
    # Always the same bytes: it orders the stages without rerunning them.
    write_json(folder / "params_checked.json", True)


def check_source(key: str, source: str) -> None:
    """Refuse a path that DVC could not track."""
    if source.startswith("~"):
        raise WorldloomError(
            f"{PARAMS_FILE}: {key} starts with ~, which DVC does not expand. "
            f"Write {Path(source).expanduser()}"
        )
    if not Path(source).exists():
        raise WorldloomError(f"{PARAMS_FILE}: {key} is {source}: no such file or folder")
