"""The parts of `worldloom fdce`."""
