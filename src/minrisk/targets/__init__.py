"""The labels of a problem, with their order, costs, priors and weights."""
