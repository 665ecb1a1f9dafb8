"""Progress bars with the time left."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

from worldloom.pipeline.processes import rank

T = TypeVar("T")
Bar = tqdm


def progress(
    items: Iterable[T], label: str, unit: str, total: int | None = None, delay: float = 0
) -> "tqdm[T]":
    """Wrap `items` in a bar. In a log file it redraws every 15 s, not ten times a second.

    Work that ends within `delay` seconds shows none.
    """
    interval = 0.1 if sys.stderr.isatty() else 15
    return tqdm(
        items,
        label,
        total,
        unit=unit,
        mininterval=interval,
        maxinterval=60,
        disable=rank() > 0,
        delay=delay,
    )
