"""The top level of params.yaml."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    Field,
    ModelWrapValidatorHandler,
    PositiveInt,
    PrivateAttr,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from worldloom.data.sources.splits import SplitConfig
from worldloom.data.sources.video import VideoConfig
from worldloom.data.store.folders import write_json
from worldloom.pipeline.arms import INIT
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
from worldloom.training.config import TrainConfig
from worldloom.training.hardware import Hardware


def _distinct(seeds: list[int]) -> list[int]:
    if len(set(seeds)) < len(seeds):
        raise ValueError("a seed is listed twice")
    return seeds


Seeds = Annotated[list[Seed], Field(min_length=1), AfterValidator(_distinct)]


def _says_init(given: Any) -> bool:
    return any(map(_says_init, given.values())) if isinstance(given, Mapping) else given == INIT


def _unless_from_init(given: Any, checked: ValidatorFunctionWrapHandler) -> Any:
    return given if _says_init(given) else checked(given)


# A block that arms inherit. The word `init` in it has a meaning only in each of them.
Block = TypeVar("Block")
Inherited = Annotated[Block, WrapValidator(_unless_from_init)]


class SharedParams(Section):
    """Each recipe narrows its own sections, so that it is not held up by another's."""

    preset: str
    studies: dict[Name, Literal["reason", "plan", "cdlam", "prm"]]
    seed: Seed
    split: SplitConfig
    video: VideoConfig
    hardware: Hardware
    processes: PositiveInt
    mask: Any = None
    reason: Any = None
    plan: Any = None
    cdlam: Any = None
    prm: Any = None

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


def require_slots(train: TrainConfig, where: str, encoder: str, layout: Any) -> None:
    """Refuse an `init` that records slots of another shape than this SlotLayout's."""
    if train.init:
        for size in ("slot_dim", "num_slots"):
            train.init.require(where, size, f"{size} of encoder {encoder}", getattr(layout, size))


def check_source(key: str, source: str) -> None:
    """Refuse a path that DVC could not track."""
    if source.startswith("~"):
        raise WorldloomError(
            f"{PARAMS_FILE}: {key} starts with ~, which DVC does not expand. "
            f"Write {Path(source).expanduser()}"
        )
    if not Path(source).exists():
        raise WorldloomError(f"{PARAMS_FILE}: {key} is {source}: no such file or folder")
