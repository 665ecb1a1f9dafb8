"""Our relational predictor, `system: relational`, for slots with geometry."""
