"""The likelihoods of the formula models, and their maximization."""
