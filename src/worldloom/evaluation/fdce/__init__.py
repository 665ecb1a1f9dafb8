"""FDCE, with the masks and tracks that it is made of."""
