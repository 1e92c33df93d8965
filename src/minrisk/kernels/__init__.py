"""Mercer kernels, and the exact or low-rank features that they define."""
