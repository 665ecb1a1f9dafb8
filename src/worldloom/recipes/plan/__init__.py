"""C-JEPA, then planning."""
