"""C-JEPA: a masked world model on object slots, and question answering on its rollouts."""
