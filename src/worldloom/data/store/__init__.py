"""What stages write: Zarr, Parquet and checkpoints."""
