"""What each recipe adds to its paper's package: its params, its results and its report."""
