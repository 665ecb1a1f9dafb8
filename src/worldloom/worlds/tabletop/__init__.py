"""A tabletop seen from above, where a hand or a gripper handles objects."""
