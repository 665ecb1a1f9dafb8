"""What changed between two runs, and whether it helped."""
