"""The built-in worlds, which write ordinary files."""
