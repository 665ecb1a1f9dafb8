"""From captions to CD-LAM's primitives."""
