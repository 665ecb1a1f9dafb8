"""Latent actions, a world model on them, then FDCE."""
