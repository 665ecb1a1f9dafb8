"""A user's class: importing it, making it, and saying how it breaks its protocol."""

import inspect
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from worldloom.pipeline.errors import WorldloomError


def search_project_first() -> None:
    """Stages run in the project's folder, which Python does not put on their path."""
    if sys.path[0] != str(Path.cwd()):
        sys.path.insert(0, str(Path.cwd()))


def _described(error: BaseException, module: str) -> str:
    """With the last line of the user's own code that it passed through."""
    package = module.partition(".")[0]
    lines = [
        f" ({Path(frame.f_code.co_filename).name}, line {line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").partition(".")[0] == package
    ]
    return f"{type(error).__name__}: {' '.join(str(error).split())}{''.join(lines[-1:])}"


@dataclass(frozen=True)
class OwnClass:
    """`protocol` is a sentence on what the class must be, which ends each refusal."""

    cls: type
    protocol: str = ""

    @classmethod
    def named(cls, name: str, protocol: str = "") -> "OwnClass":
        """Import `module:Name`, from the project's folder or an installed package."""
        search_project_first()
        try:
            found = resolve_name(name)
        except Exception as error:
            cause = _described(error, name.partition(":")[0])
            raise WorldloomError(f"system {name} cannot be imported: {cause}") from error
        if not isinstance(found, type):
            raise WorldloomError(f"system {name} is a {type(found).__name__}, and not a class")
        return cls(found, protocol)

    @classmethod
    def given(cls, system: type | None, stored: str, protocol: str) -> "OwnClass":
        """For a checkpoint of the class named `stored`. That name is shown, and never imported."""
        if not isinstance(system, type):
            raise WorldloomError(
                f"this is a model of the class {stored}. Import it, and pass it to load_model as "
                f"system={stored.rpartition(':')[2]}."
            )
        return cls(system, protocol)

    def refusal(self, fault: str) -> WorldloomError:
        name = f"{self.cls.__module__}:{self.cls.__name__}"
        return WorldloomError(f"system {name} {fault}. {self.protocol}")

    @contextmanager
    def trying(self, call: str) -> Iterator[None]:
        """Turn whatever the user's code raises into a refusal."""
        try:
            yield
        except WorldloomError:
            raise
        except Exception as error:
            cause = _described(error, self.cls.__module__)
            raise self.refusal(f"fails in {call}, with {cause}") from error

    def require_method(self, name: str, *arguments: str, optional: bool = False) -> None:
        method = inspect.getattr_static(self.cls, name, None)
        if method is None and optional:
            return
        # torch gives every module a `forward` that only raises.
        if method is None or "unimplemented" in getattr(method, "__name__", ""):
            raise self.refusal(f"has no method {name}")
        if inspect.isfunction(method):
            with self.trying(f"{name}({', '.join(arguments)})"):
                inspect.signature(method).bind("self", *arguments)

    def bound(self, sizes: Mapping[str, Any], options: Mapping[str, Any]) -> inspect.BoundArguments:
        """The `sizes` go by name if the class has those names, and else in their order."""
        with self.trying(f"{self.cls.__name__}({', '.join([*sizes, *options])})"):
            signature = inspect.signature(self.cls)
            with suppress(TypeError):
                return signature.bind(**sizes, **options)
            return signature.bind(*sizes.values(), **options)

    def make(self, sizes: Mapping[str, Any], options: Mapping[str, Any]) -> Any:
        bound = self.bound(sizes, options)
        given = ", ".join(f"{name}={value!r}" for name, value in {**sizes, **options}.items())
        with self.trying(f"{self.cls.__name__}({given})"):
            return self.cls(*bound.args, **bound.kwargs)


def shape_of(value: object) -> str:
    """What a user's method returned, for a refusal."""
    shape = getattr(value, "shape", None)
    if shape is None:
        return f"a {type(value).__name__}"
    return f"{tuple(shape)} {str(getattr(value, 'dtype', '')).removeprefix('torch.')}"
