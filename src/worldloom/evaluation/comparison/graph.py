"""The stages of a dvc.yaml under one set of params."""

from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace
from typing import Any

from dvc.parsing import DataResolver
from dvc_objects.fs import MemoryFileSystem
from ruamel.yaml import YAML


def parse_yaml(content: bytes | None) -> dict[str, Any]:
    return YAML(typ="safe").load(content or b"") or {}


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(f"{folder}/")


@dataclass(frozen=True)
class Stage:
    name: str
    cmd: str | list[str]
    deps: list[str]
    outs: list[str]


def _paths(items: list[Any]) -> list[str]:
    """An item is a path, or a path with its options."""
    return [path for item in items for path in ([item] if isinstance(item, str) else item)]


@cache
def read_graph(graph: bytes, params: bytes) -> list[Stage]:
    """DVC expands each `foreach` and `matrix`, from the contents of dvc.yaml and params.yaml."""
    files = MemoryFileSystem(global_store=False)
    files.pipe_file("params.yaml", params)
    project: Any = SimpleNamespace(fs=files, config={})
    stages = DataResolver(project, "", parse_yaml(graph)).resolve()["stages"]
    return [
        Stage(
            name,
            stage["cmd"],
            _paths(stage.get("deps", [])),
            _paths([out for key in ("outs", "metrics", "plots") for out in stage.get(key, [])]),
        )
        for name, stage in stages.items()
    ]
