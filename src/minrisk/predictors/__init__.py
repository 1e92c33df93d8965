"""Immutable fitted state: from validated features to a score for each class."""
