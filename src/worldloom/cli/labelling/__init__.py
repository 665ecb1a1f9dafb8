"""The work of `worldloom label`."""
