import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

settings.register_profile("quick", max_examples=30, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


LONGEST = "_graph.py", "test_programs.py", "test_compare.py", "test_tutorial.py"
# `make quick` leaves out the files that run DVC or stages, and those that take longest without.
WITH_STAGES = "resume staleness side_by_side fingerprints warm_start check data_parallel parts"
LONG = "fdce_command fdce_alignment first_mask devices reasoner fast_paths savi damaged_lerobot"
SLOW = *LONGEST, *(f"test_{name}.py" for name in f"{WITH_STAGES} {LONG}".split())


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The longest files take minutes each. Started last, one would leave a worker idle."""
    items.sort(key=lambda item: not item.path.name.endswith(LONGEST))
    for item in items:
        if item.path.name.endswith(SLOW):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def samples():
    if not os.environ.get("WORLDLOOM_SAMPLES"):
        pytest.skip("WORLDLOOM_SAMPLES does not name a folder of real data")
    return Path(os.environ["WORLDLOOM_SAMPLES"]).resolve()


@pytest.fixture(scope="session")
def releases():
    if not os.environ.get("WORLDLOOM_RELEASES"):
        pytest.skip("WORLDLOOM_RELEASES does not name a folder of the authors' reference outputs")
    return Path(os.environ["WORLDLOOM_RELEASES"]).resolve()
