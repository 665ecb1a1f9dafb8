"""The encoder behind a store of slots, for the figures that need its masks."""

from worldloom.recipes.reason.paths import ENCODERS
from worldloom.slots.encoder import SavedEncoder
from worldloom.store.checkpoints import load_configured
from worldloom.store.folders import why_skipped


def encoder_with_masks(name: str) -> SavedEncoder | None:
    """None for published slots, and for an encoder that cannot say which pixels are a slot's."""
    if why_skipped(ENCODERS / name):
        return None
    encoder: SavedEncoder = load_configured(ENCODERS / name, "reason.encoders", name)
    return encoder if encoder.has_masks else None
