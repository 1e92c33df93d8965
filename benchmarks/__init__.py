"""Comparisons of minrisk's speed with that of its peers. Run `python -m benchmarks --help`."""
