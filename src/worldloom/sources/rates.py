"""Frame rates."""

SAME_RATE = 1.25  # the ratio within which two rates count as one


def stride_for(fps: float, wanted: float | None) -> int:
    """The k for which every k-th frame comes nearest to the `wanted` rate."""
    return max(1, round(fps / wanted)) if wanted else 1


def rates_differ(one: float | None, other: float | None) -> bool:
    return bool(one and other and max(one / other, other / one) > SAME_RATE)
