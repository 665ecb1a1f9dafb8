"""Zarr arrays, Parquet tables and checkpoints on disk."""
