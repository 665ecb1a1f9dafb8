"""C-JEPA, then planning in Push-T."""
