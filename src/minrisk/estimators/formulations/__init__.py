"""Formulations, which state the optimization problem of each convex model."""
