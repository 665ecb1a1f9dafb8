"""A caller's array, whatever kind it is given as."""

from typing import Any

import numpy as np

from worldloom.pipeline.errors import WorldloomError


def _plain(value: Any) -> Any:
    if hasattr(value, "detach"):  # a tensor, known without importing torch
        value = value.detach().cpu()
        return (value.float() if "bfloat16" in str(value.dtype) else value).numpy()
    if isinstance(value, np.ma.MaskedArray):
        return np.ma.filled(value.astype(float), np.nan) if np.ma.is_masked(value) else value.data
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value


def as_array(value: Any, name: str) -> np.ndarray:
    """From an array, a tensor on any device, or lists of those. A masked value becomes NaN."""
    try:
        array = np.asarray(_plain(value))
        array = array.astype(float) if array.dtype == object else array
    except (TypeError, ValueError) as error:
        raise WorldloomError(f"{name}: not an array of numbers of one shape: {error}") from None
    if array.dtype.kind not in "biuf":
        raise WorldloomError(f"{name}: not an array of numbers, but of {array.dtype}")
    return array
