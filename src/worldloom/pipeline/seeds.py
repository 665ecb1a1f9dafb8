"""The seed that an arm trains with."""

TWIN = "_reseeded"  # ends the name of an arm that repeats another under other seeds
TWIN_OFFSET = 1_000_003


def training_seed(arm: str, seed: str) -> int:
    """Arms share their seeds, so that they see the same batches. A twin alone does not."""
    return (int(seed) + TWIN_OFFSET * arm.endswith(TWIN)) % 2**32
