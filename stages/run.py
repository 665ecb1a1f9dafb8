"""Run a stage's script with its libraries already imported: `run.py reason/train cjepa 0`."""

from worldloom.pipeline.warm_start import continue_in_a_fork

if __name__ == "__main__":
    continue_in_a_fork()

    import sys

    from worldloom.pipeline.project import run_packaged_stage

    run_packaged_stage(sys.argv[1], sys.argv[2:])
