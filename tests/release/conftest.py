import zipfile
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(scope="module")
def release(request):
    """The folder of a release's fixtures. A test names another by an indirect parameter."""
    return Path(__file__).parent / getattr(request, "param", "2fde451")


@pytest.fixture(scope="module")
def held(release, tmp_path_factory):
    """A folder of what a user of the release holds."""
    folder = tmp_path_factory.mktemp("release")
    for archive in release.glob("*.zip"):
        with zipfile.ZipFile(archive) as packed:
            packed.extractall(folder)
    return folder


@pytest.fixture(scope="module")
def recorded(release):
    """`recorded(prefix)` gives the release's arrays whose names start so, by the rest of it."""
    with np.load(release / "recorded.npz") as file:
        arrays = dict(file)
    return lambda prefix: {
        name.removeprefix(prefix): value
        for name, value in arrays.items()
        if name.startswith(prefix)
    }
