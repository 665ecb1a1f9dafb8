"""Objects that SAM 2 finds and follows."""
