"""Push-T, played by a script."""
