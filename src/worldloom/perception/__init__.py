"""Frozen encoders that turn pixels into features and object slots."""
