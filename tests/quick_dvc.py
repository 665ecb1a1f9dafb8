"""DVC's command, less the repeated parsing that would take a fifth of the tests' time."""

import sys

from dvc.cli import main

from worldloom.pipeline.parsed_once import parse_each_text_once

if __name__ == "__main__":
    parse_each_text_once()
    sys.exit(main())
