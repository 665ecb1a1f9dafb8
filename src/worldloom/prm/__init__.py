"""PRM as published (Song et al., 2026): one latent world model for many games."""
