import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

settings.register_profile("quick", max_examples=30, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def samples():
    if not os.environ.get("WORLDLOOM_SAMPLES"):
        pytest.skip("WORLDLOOM_SAMPLES does not name a folder of real data")
    return Path(os.environ["WORLDLOOM_SAMPLES"]).resolve()
