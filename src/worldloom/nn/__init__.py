"""The layers that the models share, and the CPU's fast paths."""
