"""CLEVRER's question programs, and the scenes that they run on."""
