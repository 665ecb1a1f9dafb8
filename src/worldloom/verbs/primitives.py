"""CD-LAM's twelve kinds of action. Stores hold indices into this list."""

PRIMITIVES = (
    "pick_place", "insert_remove", "stack_unstack", "scoop_dump", "open", "close",
    "turn_on", "turn_off", "wash_rinse", "cut", "stir", "pour",
)  # fmt: skip
UNLABELLED = -1
