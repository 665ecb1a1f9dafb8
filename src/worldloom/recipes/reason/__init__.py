"""C-JEPA, then question answering."""
