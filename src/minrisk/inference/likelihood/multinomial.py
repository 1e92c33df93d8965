"""The multinomial likelihood, with the scores of the first level fixed at 0."""

import numpy as np
import scipy.sparse as sp

from minrisk.inference.likelihood.newton import Evaluation
from minrisk.linalg.design import make_design_matrix
from minrisk.losses.softmax import Softmax
from minrisk.runtime.arrays import Array, Matrix, SparseMatrix
from minrisk.solvers.blocks import Block
from minrisk.solvers.problem import Parameters
from minrisk.solvers.smooth.evaluation import Derivatives, evaluate_block
from minrisk.solvers.smooth.hessian import symmetrize
from minrisk.solvers.smooth.preconditioners import assemble_lower_hessian


class MultinomialLikelihood:
    """The negative log-likelihood. `expansion` maps its parameters to those of `MultinomialProbabilities`."""

    def __init__(
        self, X: Matrix, codes: Array, weights: Array, level_count: int, expansion: SparseMatrix
    ) -> None:
        self._X = X
        self._loss = Softmax(np.eye(level_count)[:, 1:].copy())
        if not X.shape[1]:  # The solver's passes need a column, so the null model gets one of zeros.
            X = np.zeros((len(codes), 1))
            expansion = sp.vstack([sp.csr_array(expansion.shape), expansion], format="csr")
        self._block = Block(make_design_matrix(X), codes, weights, slice(0, len(codes)))
        self._expansion = expansion

    def evaluate(self, parameters: Array) -> Evaluation | None:
        """Return the objective with its gradient and Hessian."""
        sums = evaluate_block(
            self._block, self._loss, self._convert_to_point(parameters), Derivatives.HESSIAN
        )
        if not np.isfinite(sums.value):
            return None
        gradient = np.append(sums.gradient.weights.ravel(), sums.gradient.intercepts[1:])
        hessian = symmetrize(
            assemble_lower_hessian(sums.weight_hessian, sums.intercept_hessian, self._loss.basis)
        )
        expansion = self._expansion
        return Evaluation(parameters, sums.value, gradient @ expansion, expansion.T @ hessian @ expansion)

    def compute_scores(self, parameters: Array) -> SparseMatrix:
        """Return each row's weighted gradient: (n_samples, n_parameters)."""
        block = self._block
        point = self._convert_to_point(parameters)
        projections = block.design.matmat(point.weights)
        residuals = self._loss.evaluate(
            projections.T, point.intercepts, block.codes, block.weights
        ).compute_residuals()
        X = sp.csr_array(self._X if self._X.shape[1] else (len(block.codes), 1))
        by_coefficient = [sp.diags_array(level_residuals) @ X for level_residuals in residuals[1:]]
        return sp.hstack([*by_coefficient, sp.csr_array(residuals[1:].T)], format="csr") @ self._expansion

    def _convert_to_point(self, parameters: Array) -> Parameters:
        equation_count = self._loss.basis.shape[1]
        coefficients, intercepts = np.split(self._expansion @ parameters, [-equation_count])
        weights = np.asarray(coefficients.reshape(equation_count, -1), order=self._block.design.weight_layout)
        return Parameters(weights, np.append(0.0, intercepts))
