"""Encoders from pixels to object slots, and their grades."""
