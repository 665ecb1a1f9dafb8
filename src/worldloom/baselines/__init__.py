"""The world models that the papers compare theirs with."""
