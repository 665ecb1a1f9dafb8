"""Tests of latent actions, and of the videos that they drive."""
