"""From frames to object slots."""
