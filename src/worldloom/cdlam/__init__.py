"""CD-LAM (Wei et al., arXiv 2607.09185): a debiased LAM, a world model on it, and the bridge."""
