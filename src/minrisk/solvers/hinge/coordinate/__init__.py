"""Dual block coordinate ascent inside a proximal point iteration."""
