"""Push-T: a disc pushes a T-shaped block, in gym-pusht."""
