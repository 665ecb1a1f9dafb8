"""The kind of each column of a robot's actions."""
