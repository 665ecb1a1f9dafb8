"""VideoSAUR under masks at pixel resolution, whose slots have geometry."""
