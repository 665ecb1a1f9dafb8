"""Fingerprint the code of each stage, arm and encoder, and guard the simulated worlds."""

from worldloom.pipeline.origins import note_start
from worldloom.pipeline.simulated import prepare_worlds
from worldloom.pipeline.stage import run
from worldloom.pipeline.staleness import fingerprint_all


def main() -> None:
    prepare_worlds()
    fingerprint_all()
    note_start()


if __name__ == "__main__":
    run(main)
