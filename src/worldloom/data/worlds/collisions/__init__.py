"""Colliding objects, with CLEVRER's kinds of question."""
