"""The termination criteria that all solvers share."""

import math
import time
from typing import Self

from minrisk.solvers.problem import Parameters, Result, SolverStatus
from minrisk.solvers.settings import SolverSettings


class ConvergenceMonitor:
    """Tracks the best point and the best lower bound, and decides when a fit terminates.

    An objective of at most `zero_tolerance` counts as 0. As a context manager, the monitor reports the final
    gap to the progress callback on exit.
    """

    def __init__(self, settings: SolverSettings, zero_tolerance: float = 0.0) -> None:
        self.settings = settings
        self.objective = math.inf
        self.point: Parameters | None = None
        self.lower_bound = 0.0  # Every loss is nonnegative.
        self.certified = True
        self.solver = settings.solver
        self.iteration_count = 0.0
        self._zero_tolerance = zero_tolerance
        self._requested_status: SolverStatus | None = None
        self._history: list[tuple[float, float]] = []
        self._start_time = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._report_progress(self.gap)

    def update_primal(self, objective: float, point: Parameters) -> None:
        """Store a copy of `point` if its `objective` is the lowest so far."""
        if objective < self.objective or self.point is None:
            self.objective = objective
            self.point = point.scale(1.0)

    def update_lower_bound(self, bound: float, *, certified: bool = True) -> None:
        """Store a lower bound on the optimal objective if it is the highest so far."""
        if bound > self.lower_bound:
            self.lower_bound = bound
            self.certified = certified

    def record_iteration(self, solver: str, estimated_gap: float, iterations: float = 1) -> None:
        """Count `iterations` of `solver`, which may be fractional, and report the progress."""
        self.solver = solver
        self.iteration_count += iterations
        gap = float(min(estimated_gap, self.gap))
        self._history.append((time.monotonic() - self._start_time, gap))
        self._report_progress(gap)

    def terminate(self, status: SolverStatus) -> None:
        """End the fit with `status`, unless its gap is within the tolerance."""
        self._requested_status = status

    @property
    def gap(self) -> float:
        """The relative gap between the best objective and the best lower bound."""
        if self.objective <= self._zero_tolerance:
            return 0.0
        return max(1 - self.lower_bound / self.objective, 0.0)

    @property
    def status(self) -> SolverStatus | None:
        """The reason for termination, or None if the fit should continue."""
        if self.gap <= self.settings.tol:
            return SolverStatus.OPTIMAL
        if self._requested_status:
            return self._requested_status
        if self.iteration_count >= self.settings.max_iter:
            return SolverStatus.MAX_ITER
        return SolverStatus.TIME_LIMIT if self.settings.context.is_expired else None

    def make_result(self, objective_scale: float = 1.0) -> Result:
        """Return the result of a terminated fit, with the objective multiplied by `objective_scale`."""
        gap = float(self.gap)
        return Result(
            status=self.status or SolverStatus.STALLED,
            objective=float(self.objective * objective_scale),
            gap=gap,
            certified=self.certified,
            n_iter=min(max(math.ceil(self.iteration_count), 1), self.settings.max_iter),
            solver=self.solver,
            history=(*self._history, (time.monotonic() - self._start_time, gap)),
        )

    def _report_progress(self, gap: float) -> None:
        if progress := self.settings.context.progress:
            fraction = math.log(max(gap, self.settings.tol)) / math.log(self.settings.tol)
            progress(fraction, f"{self.solver}, step {self.iteration_count:.0f}, gap {gap:.1e}")
