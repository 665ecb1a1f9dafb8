"""`worldloom compare`: what changed between two runs, and whether it helped."""
