"""Objects that slide and collide on a table, with questions in CLEVRER's style."""
