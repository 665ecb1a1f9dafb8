"""Latent actions for a user's data, for `worldloom label`."""
