"""The limited-memory BFGS correction of a preconditioner."""

from collections import deque
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import daxpy

from minrisk.solvers.problem import Parameters, Problem
from minrisk.solvers.smooth.preconditioners import Preconditioner


class _SecantPair(NamedTuple):
    step: Parameters
    gradient_change: Parameters
    curvature: float  # their inner product


class LBFGSHistory:
    """The last `size` secant pairs. With none and the exact Hessian, the direction is Newton's."""

    def __init__(self, problem: Problem[object], size: int) -> None:
        self._inner = problem.inner
        self._layout = problem.blocks.design.weight_layout
        self._pairs: deque[_SecantPair] = deque(maxlen=size)

    def __len__(self) -> int:
        return len(self._pairs)

    def clear(self) -> None:
        self._pairs.clear()

    def add_pair(self, step: Parameters, gradient_change: Parameters) -> None:
        """Store the change of the gradient over `step`, if the curvature along it is positive."""
        if (curvature := self._inner(step, gradient_change)) > 0:
            self._pairs.append(_SecantPair(step, gradient_change, curvature))

    def compute_direction(
        self, gradient: Parameters, preconditioner: Preconditioner, *, rescale: bool
    ) -> Parameters:
        """Run the two-loop recursion. `rescale` fits the scale of the preconditioner to the last pair."""
        residual = Parameters(np.negative(gradient.weights, order=self._layout), -gradient.intercepts)
        coefficients = []
        for pair in reversed(self._pairs):
            coefficients.append(self._inner(pair.step, residual) / pair.curvature)
            self._add_in_place(residual, -coefficients[-1], pair.gradient_change)
        scale = 1.0
        if rescale and self._pairs:
            change = self._pairs[-1].gradient_change
            scale = self._pairs[-1].curvature / self._inner(change, preconditioner.solve(change))
        direction = preconditioner.solve(residual)
        for array in direction:
            array *= scale
        for pair, coefficient in zip(self._pairs, reversed(coefficients), strict=True):
            correction = self._inner(pair.gradient_change, direction) / pair.curvature
            self._add_in_place(direction, coefficient - correction, pair.step)
        return direction

    def _add_in_place(self, total: Parameters, factor: float, term: Parameters) -> None:
        """Add `factor * term` to `total`. Allocating the result would cost more than the arithmetic."""
        daxpy(term.weights.ravel(self._layout), total.weights.ravel(self._layout), a=factor)
        daxpy(term.intercepts, total.intercepts, a=factor)
