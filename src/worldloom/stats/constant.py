"""Whether a model gives the same output whatever it is shown. Such a model earns no verdict."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

CONSTANT_SHARE = 0.95


def nearly_all(holds: ArrayLike) -> bool:
    """Whether at least CONSTANT_SHARE of these are true. Not so when there are none."""
    holds = np.asarray(holds, bool)
    return holds.size > 0 and bool(holds.mean() >= CONSTANT_SHARE)


def is_constant(outputs: ArrayLike) -> bool:
    """Whether nearly all of these discrete outputs (n,) are one value."""
    codes, _ = pd.factorize(np.asarray(outputs), use_na_sentinel=False)
    return len(codes) > 0 and nearly_all(codes == np.bincount(codes).argmax())


def barely_varies(outputs: ArrayLike, tolerance: float) -> bool:
    """Whether nearly all of several continuous outputs (n, ...) are within `tolerance` of their
    median, in every element."""
    outputs = np.asarray(outputs, float)
    if len(outputs) < 2 or not outputs.size:
        return False
    distances = np.abs(outputs - np.median(outputs, axis=0)).reshape(len(outputs), -1)
    return nearly_all(distances.max(axis=1) <= tolerance)


def constant_doubt(results: pd.DataFrame, outputs: str, *arms: str) -> str:
    """A claim's `doubt`, if the column `constant_<outputs>` or `blind` marks one of these arms."""

    def marked(column: str) -> str:
        found = set(results.arm[results[column].isin([True])]) if column in results else set()
        return " and ".join(arm for arm in arms if arm in found)

    if names := marked(f"constant_{outputs}"):
        return f"The {outputs.replace('_', ' ')} of {names} are constant."
    if names := marked("blind"):
        return f"By its own probe, the encoder of {names} is blind."
    return ""
