"""Solvers for the hinge losses. They import Numba, so an estimator imports them only when it fits."""

from minrisk.solvers.hinge.equilibration import round_in_place
from minrisk.solvers.hinge.objective import evaluate_hinge_objective
from minrisk.solvers.hinge.solve import SOLVERS, solve_hinge

__all__ = ["SOLVERS", "evaluate_hinge_objective", "round_in_place", "solve_hinge"]
