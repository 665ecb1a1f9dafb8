import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

settings.register_profile("quick", max_examples=30, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    """Files that build a graph take minutes each. Started last, one would leave a worker idle."""
    items.sort(key=lambda item: not item.path.name.endswith(("_graph.py", "test_programs.py")))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def samples():
    if not os.environ.get("WORLDLOOM_SAMPLES"):
        pytest.skip("WORLDLOOM_SAMPLES does not name a folder of real data")
    return Path(os.environ["WORLDLOOM_SAMPLES"]).resolve()
