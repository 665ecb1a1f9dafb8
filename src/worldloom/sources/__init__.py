"""Readers of videos and data sets."""
