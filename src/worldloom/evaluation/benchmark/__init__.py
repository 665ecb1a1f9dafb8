"""Scoring any models' videos against a reference, for `worldloom fdce`."""
