"""Planning towards a goal: the tasks, their goals, the solvers, the costs and the controller."""
