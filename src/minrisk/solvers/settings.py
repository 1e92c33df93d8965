"""The settings that every solver takes."""

from dataclasses import replace
from typing import NamedTuple

from minrisk.runtime.context import FitContext


class SolverSettings(NamedTuple):
    """The solver's name, the stopping criteria and the resources of a fit."""

    solver: str = "auto"
    tol: float = 1e-3  # on the relative duality gap
    max_iter: int = 10_000
    context: FitContext = FitContext()

    def without_progress(self) -> SolverSettings:
        """Return the settings for an inner solve, which reports no progress."""
        return self._replace(context=replace(self.context, progress=None))
