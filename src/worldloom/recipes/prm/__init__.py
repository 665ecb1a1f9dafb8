"""PRM, then open-loop prediction."""
