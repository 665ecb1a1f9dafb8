"""Stable PRM, which is ours: PRM with remedies against collapse, and an open-loop refit."""
