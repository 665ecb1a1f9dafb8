"""Sparing DVC its rereading of params.yaml, which it parses about seven times for each stage."""

from copy import deepcopy
from functools import lru_cache
from typing import Any

from dvc.utils.serialize import _yaml


def parse_each_text_once() -> None:
    """In this process. The file is still read every time, so DVC sees any edit."""
    parse = _yaml.parse_yaml
    remembered = lru_cache(8)(parse)

    def parse_yaml(text: str, path: str, typ: str = "safe") -> Any:
        return deepcopy(remembered(text, path)) if typ == "safe" else parse(text, path, typ)

    _yaml.parse_yaml = parse_yaml
