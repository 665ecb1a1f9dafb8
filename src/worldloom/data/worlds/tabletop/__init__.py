"""A hand or a robot that handles things on a table."""
