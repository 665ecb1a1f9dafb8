"""DVC's command, less the parsing of YAML that would take a third of the tests' time."""

import json
import sys
from contextlib import suppress

from dvc import dvcfile
from dvc.cli import main
from dvc.utils import serialize, strictyaml
from worldloom.pipeline.parsed_once import parse_each_text_once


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
