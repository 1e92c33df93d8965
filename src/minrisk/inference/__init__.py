"""Standard errors, tests and effects of the unpenalized likelihood models."""

from minrisk.inference.comparison import LikelihoodRatio, likelihood_ratio
from minrisk.inference.table import Table

__all__ = ["LikelihoodRatio", "Table", "likelihood_ratio"]
