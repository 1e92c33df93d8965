"""Model formulas: their syntax, their expressions, and the design matrices that they define."""
