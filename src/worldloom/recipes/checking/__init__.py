"""Projecting a run's time, memory and disk, for `worldloom check`."""
