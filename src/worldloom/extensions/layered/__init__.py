"""The LAM and world model `layered`, which move rigid layers of the first frame."""
