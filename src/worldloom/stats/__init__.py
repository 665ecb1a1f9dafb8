"""Intervals and claims."""
