"""Losses of a row's outputs. A loss has no access to X."""
