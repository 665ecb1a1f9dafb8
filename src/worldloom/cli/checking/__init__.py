"""`worldloom check`: stepping each model once, and projecting the whole run from that."""
