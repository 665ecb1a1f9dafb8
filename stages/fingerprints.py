"""Write a fingerprint of the code of each stage, arm and encoder."""

from worldloom.pipeline.fingerprints import write_fingerprints
from worldloom.pipeline.graph import GRAPH_FILE
from worldloom.pipeline.params import PARAMS_FILE, read_yaml
from worldloom.pipeline.stage import run


def main() -> None:
    write_fingerprints(read_yaml(GRAPH_FILE), read_yaml(PARAMS_FILE))


if __name__ == "__main__":
    run(main)
