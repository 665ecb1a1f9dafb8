"""Planning towards a goal: the solver, the costs and the controller."""
