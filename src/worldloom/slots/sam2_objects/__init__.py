"""SAM 2's objects as slots, with no training."""
