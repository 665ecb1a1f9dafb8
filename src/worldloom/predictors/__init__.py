"""What all predictors on slots share: C-JEPA, its baselines, ours and a user's."""
