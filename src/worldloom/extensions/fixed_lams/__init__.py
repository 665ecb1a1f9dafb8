"""Latent actions that no stage trains: the controls, a checkpoint, a user's class and a table."""
