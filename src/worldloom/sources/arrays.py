"""Arrays from files that could hold code. Only arrays and plain containers are ever built."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from worldloom.pipeline.errors import WorldloomError
from worldloom.sources.folders import require_file

# All that a pickle of NumPy arrays calls.
_ARRAY_PARTS = {
    "numpy": {"ndarray", "dtype"},
    "numpy._core.multiarray": {"_reconstruct", "scalar"},
    "numpy._core.numeric": {"_frombuffer"},
    "collections": {"OrderedDict"},
    "_codecs": {"encode"},
}


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core", "numpy._core")
        if name not in _ARRAY_PARTS.get(module, ()):
            raise pickle.UnpicklingError(f"it would run {module}.{name}")
        return super().find_class(module, name)


def read_pickle(path: Path) -> Any:
    require_file(path)
    try:
        with path.open("rb") as file:
            return _ArraysOnly(file).load()
    except (pickle.UnpicklingError, EOFError, ValueError, TypeError, IndexError) as error:
        raise WorldloomError(f"{path}: not a pickle of plain arrays: {error}") from None


def read_tensor(path: Path) -> np.ndarray:
    """A `.pth` file of one tensor, as float32."""
    import torch

    require_file(path)
    try:
        return torch.load(path, "cpu", weights_only=True).detach().float().numpy()
    except (pickle.UnpicklingError, RuntimeError, EOFError, AttributeError, OSError):
        raise WorldloomError(
            f"{path}: is damaged, or holds something other than one tensor"
        ) from None


def read_npy(path: Path) -> np.ndarray:
    require_file(path)
    try:
        return np.load(path, allow_pickle=False).astype(np.float32)
    except (ValueError, EOFError, AttributeError) as error:
        raise WorldloomError(f"{path}: not a NumPy array of numbers ({error})") from None


def open_hdf5(path: Path) -> Any:
    import h5py
    import hdf5plugin  # noqa: F401 (registers the Blosc filter)

    require_file(path)
    try:
        return h5py.File(path, "r", rdcc_nbytes=64 << 20)
    except OSError as error:
        raise WorldloomError(f"{path}: is truncated or not HDF5 ({error})") from None
