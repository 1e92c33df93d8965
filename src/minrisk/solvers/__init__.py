"""Solvers. They identify a class only by its index."""
