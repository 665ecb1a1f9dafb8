"""CLEVRER's question programs."""
