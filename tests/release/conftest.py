import zipfile
from pathlib import Path

import numpy as np
import pytest

FIXTURES = Path(__file__).parent / "2fde451"


@pytest.fixture(scope="module")
def held(tmp_path_factory):
    """A folder of what a user of the release holds."""
    folder = tmp_path_factory.mktemp("release")
    for archive in FIXTURES.glob("*.zip"):
        with zipfile.ZipFile(archive) as packed:
            packed.extractall(folder)
    return folder


@pytest.fixture(scope="module")
def recorded():
    """`recorded(prefix)` gives the release's arrays whose names start so, by the rest of it."""
    with np.load(FIXTURES / "recorded.npz") as file:
        arrays = dict(file)
    return lambda prefix: {
        name.removeprefix(prefix): value
        for name, value in arrays.items()
        if name.startswith(prefix)
    }
