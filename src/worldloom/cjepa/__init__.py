"""C-JEPA (Nam et al., arXiv 2602.11389): a world model on slots, trained by masking objects."""
