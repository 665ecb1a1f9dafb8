"""DVC's command, less the parsing of YAML that would take a third of the tests' time."""

import json
import sys
from contextlib import suppress
from copy import deepcopy
from functools import lru_cache

from dvc import dvcfile
from dvc.cli import main
from dvc.utils import serialize, strictyaml
from dvc.utils.serialize import _yaml


def parse_each_text_once():
    """DVC parses params.yaml again for each stage."""
    parse = _yaml.parse_yaml
    remembered = lru_cache(8)(parse)
    _yaml.parse_yaml = lambda text, path, typ="safe": (
        deepcopy(remembered(text, path)) if typ == "safe" else parse(text, path, typ)
    )


def keep_the_lock_as_json():
    """JSON is YAML too, so whatever else reads dvc.lock still can."""
    modify, parse = dvcfile.modify_yaml, strictyaml.parse_yaml

    def modify_yaml(path, fs=None):
        return (serialize.modify_json if path.endswith(".lock") else modify)(path, fs)

    def parse_yaml(text, path, typ="safe"):
        with suppress(ValueError):
            return json.loads(text)
        return parse(text, path, typ)

    dvcfile.modify_yaml, strictyaml.parse_yaml = modify_yaml, parse_yaml


if __name__ == "__main__":
    parse_each_text_once()
    keep_the_lock_as_json()
    sys.exit(main())
