"""A semismooth Newton method on the augmented Lagrangian."""
