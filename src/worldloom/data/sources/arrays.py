"""Arrays from files that could hold code. Only arrays and plain containers are ever built."""

import pickle
import zlib
from collections.abc import Collection
from pathlib import Path
from tokenize import TokenError
from typing import Any
from zipfile import BadZipFile

import numpy as np

from worldloom.data.sources.folders import require_file
from worldloom.pipeline.errors import WorldloomError

# All that a pickle of NumPy arrays calls.
_ARRAY_PARTS = {
    "numpy": {"ndarray", "dtype"},
    "numpy._core.multiarray": {"_reconstruct", "scalar"},
    "numpy._core.numeric": {"_frombuffer"},
    "collections": {"OrderedDict"},
    "_codecs": {"encode"},
}
# NumPy parses a header as Python, and believes its shape. A ZIP file has errors of its own.
_NUMPY_ERRORS = (
    *(ValueError, TypeError, LookupError, OverflowError, MemoryError, EOFError, SyntaxError),
    *(TokenError, RuntimeError, OSError, BadZipFile, zlib.error),
)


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
    except (pickle.UnpicklingError, AttributeError, *_NUMPY_ERRORS) as error:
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


def _in_a_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:200] or type(error).__name__


def read_npy(path: Path) -> np.ndarray:
    """As float32. The file is mapped, so a header that overstates its shape takes no memory."""
    require_file(path)
    try:
        with np.errstate(over="ignore"):
            return np.array(np.lib.format.open_memmap(path, "r"), np.float32)
    except _NUMPY_ERRORS as error:
        raise WorldloomError(
            f"{path}: not a NumPy array of numbers, or a truncated one ({_in_a_line(error)})"
        ) from None


def read_npz(path: Path, names: Collection[str]) -> dict[str, np.ndarray]:
    """Those of the `names` that it holds."""
    require_file(path)
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            return {name: np.asarray(arrays[name]) for name in names if name in arrays}
    except _NUMPY_ERRORS as error:
        raise WorldloomError(
            f"{path}: not an archive of NumPy arrays, or a damaged one ({_in_a_line(error)})"
        ) from None


def open_hdf5(path: Path) -> Any:
    import h5py
    import hdf5plugin  # noqa: F401 (registers the Blosc filter)

    require_file(path)
    try:
        return h5py.File(path, "r", rdcc_nbytes=64 << 20)
    except OSError as error:
        raise WorldloomError(f"{path}: is truncated or not HDF5 ({error})") from None
