"""Conversion of a raw table to a numeric feature matrix."""
