"""PRM: one latent world model for many games, and the models that it is compared with."""
