"""The model families that a search fits."""
