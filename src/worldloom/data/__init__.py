"""Users' files, the built-in worlds, and the stores that both are decoded into."""
