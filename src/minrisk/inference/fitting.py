"""The maximum-likelihood fit of a formula model, with its covariance."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from minrisk.inference.aliasing import find_aliases
from minrisk.inference.covariance import (
    DIVERGENT_INFLATION,
    MAX_PARAMETERS,
    compute_sandwich,
    factor_singular_inverse,
)
from minrisk.inference.families import INTERCEPT, CumulativeFamily
from minrisk.inference.formula_estimates import FormulaEstimates
from minrisk.inference.likelihood.cumulative import CumulativeLikelihood
from minrisk.inference.likelihood.mixed import MixedLikelihood
from minrisk.inference.likelihood.multinomial import MultinomialLikelihood
from minrisk.inference.likelihood.newton import (
    InfeasibleStartError,
    Minimum,
    Restriction,
    factor_restricted_inverse,
    minimize_newton,
)
from minrisk.inference.probabilities import CumulativeProbabilities
from minrisk.inference.survey import SurveyDesign
from minrisk.inference.training import TrainingSet
from minrisk.linalg.design import make_design_matrix
from minrisk.runtime.arrays import Array, Matrix, SparseMatrix
from minrisk.runtime.messages import format_values
from minrisk.solvers.blocks import Block, Blocks
from minrisk.solvers.problem import SolverStatus

INITIAL_DEVIATION = 0.5
# A refit starts at least this far from a deviation of 0, where the gradient always vanishes.
MIN_INITIAL_DEVIATION = 0.1
# A parameter has no estimate if its variance is this many times what one typical row would give.
MAX_ROW_INFLATION = 1e3
# A fit to many rows starts from a fit to a sample of them.
SAMPLE_RATIO = 20
MIN_SAMPLE_RATIO = 5
MIN_SAMPLE_SIZE = 4000
SAMPLE_ROWS_PER_PARAMETER = 100
MAX_SAMPLE_STEPS = 10
SAMPLE_TOLERANCE = 1.0


class LikelihoodProblem:
    """The likelihood of a training set, by internal parameters in which dense columns are centered.

    The internal parameters end with the deviations of the random intercepts. They differ from the reported
    ones only in the intercepts: `reported = transform @ internal`.
    """

    def __init__(self, training: TrainingSet) -> None:
        self.training = training
        family = training.family
        self.parameters = family.list_parameters(training.columns)
        if len(self.parameters) > MAX_PARAMETERS:
            raise ValueError(
                f"The model has {len(self.parameters):,} parameters for {len(family.labels):,} levels and "
                f"{len(training.columns):,} columns, and the limit is {MAX_PARAMETERS:,}."
            )
        design = training.design
        location, location_centers = _center_dense_columns(design.location)
        nominal, nominal_centers = _center_dense_columns(design.nominal)
        self._design = replace(design, location=location, nominal=nominal)
        self._columns = np.array([parameter.column for parameter in self.parameters])
        self._is_intercept = self._columns == INTERCEPT
        self._analyze_columns()
        self.transform = self._build_transform(np.append(location_centers, nominal_centers))

        self._expansion = family.build_expansion(self.parameters)
        self._likelihood = family.build_likelihood(
            self._design, training.codes, training.weights, self._expansion
        )
        self._mixed = None
        if design.groups:
            assert isinstance(family, CumulativeFamily)
            assert isinstance(self._likelihood, CumulativeLikelihood)
            self._mixed = MixedLikelihood(self._likelihood, design.groups, family.node_count)

    def fit(self) -> tuple[FormulaEstimates, Minimum]:
        """Maximize the likelihood."""
        minimum = self._minimize_fixed_effects(self.is_free)
        root, separated = self._invert_fixed_information(minimum)
        if separated.any():
            minimum = minimum._replace(status=SolverStatus.SEPARABLE)
        modes: list[Array] = []
        mode_variances: list[Array] = []
        if self._mixed is not None:
            if separated.any():
                raise SeparationError(
                    f"Separation: {self._format_names(separated)} have no finite estimate, so the random "
                    "intercepts cannot be fitted. Drop those terms or merge their levels."
                )
            start = np.append(minimum.parameters, np.full(len(self._design.groups), INITIAL_DEVIATION))
            minimum = self._mixed.minimize(start, Restriction(self.is_free), self.training.max_iter)
            root = factor_restricted_inverse(minimum.hessian, Restriction(self.is_free))
            modes, mode_variances = self._mixed.compute_random_effects(minimum.parameters)
        return self._collect_estimates(minimum, root, separated, modes, mode_variances), minimum

    def minimize_without(self, is_dropped: Array, deviations: Array) -> Minimum:
        """Return the minimum with the parameters in the mask `is_dropped` at 0. Only its value is exact."""
        is_free = self.is_free & ~np.pad(is_dropped, (0, len(deviations)))
        minimum = self._minimize_fixed_effects(is_free)
        if self._mixed is None:
            return minimum
        return self.minimize_from(np.append(minimum.parameters, deviations), Restriction(is_free))

    def minimize_from(self, start: Array, restriction: Restriction) -> Minimum:
        """Return the minimum under `restriction`, from internal parameters. Only its value is exact."""
        if self._mixed is None:
            return self._minimize_fixed(start, restriction)
        fixed, deviations = np.split(start, [len(self.parameters)])
        start = np.append(fixed, np.maximum(np.abs(deviations), MIN_INITIAL_DEVIATION))
        return self._mixed.minimize_value(start, restriction, self.training.max_iter)

    def _analyze_columns(self) -> None:
        """Find the aliased parameters, each parameter's scale, and the reference information."""
        design = self._design
        weights = self.training.weights
        location_count = design.location.shape[1]
        scale_start = location_count + design.nominal.shape[1]
        # The last entries stand for the intercept. A location column that a nominal one spans is aliased.
        is_independent = np.ones(len(self.training.columns) + 1, dtype=bool)
        covariance = np.eye(len(is_independent))
        for matrices, indices in (
            ([design.nominal, design.location], np.roll(np.arange(scale_start), -location_count)),
            ([design.scale], np.arange(scale_start, len(self.training.columns))),
        ):
            if len(indices):
                matrices = [matrix for matrix in matrices if matrix.shape[1]]
                matrix = matrices[0] if len(matrices) == 1 else sp.hstack(matrices, format="csr")
                block = Block(
                    make_design_matrix(matrix), self.training.codes, weights / weights.sum(), slice(None)
                )
                aliases = find_aliases(Blocks.from_block(block))
                is_independent[indices] = aliases.is_independent
                covariance[np.ix_(indices, indices)] = aliases.covariance
        self.is_free = np.append(is_independent[self._columns], np.ones(len(design.groups), dtype=bool))
        self._parameter_scales = np.sqrt(covariance.diagonal().clip(0))[self._columns]
        blocks = np.unique(
            [f"{parameter.part} {parameter.equation}" for parameter in self.parameters], return_inverse=True
        )[1]
        self._reference = (
            weights.sum() * covariance[np.ix_(self._columns, self._columns)] * (blocks == blocks[:, None])
        )

    def _build_transform(self, centers: Array) -> Array:
        transform = np.eye(len(self.is_free))
        intercepts = np.flatnonzero(self._is_intercept)
        for index, parameter in enumerate(self.parameters):
            if 0 <= parameter.column < len(centers) and centers[parameter.column]:
                transform[intercepts, index] = centers[
                    parameter.column
                ] * self.training.family.get_intercept_shift(parameter)
        return transform

    def _make_null_start(self) -> Array:
        training = self.training
        start = np.zeros(len(self.parameters))
        mean_offset = float(np.average(training.design.offset, weights=training.weights))
        level_weights = np.bincount(training.codes, training.weights)
        start[self._is_intercept] = training.family.compute_null_intercepts(level_weights, mean_offset)
        return start

    def _minimize_fixed_effects(self, is_free: Array) -> Minimum:
        """Return the minimum without random intercepts, from the null model or from a fit to a sample."""
        restriction = Restriction(is_free[: len(self.parameters)])
        start = self._make_null_start()
        row_count = len(self._design)
        sample_size = max(row_count // SAMPLE_RATIO, SAMPLE_ROWS_PER_PARAMETER * len(start), MIN_SAMPLE_SIZE)
        if sample_size * MIN_SAMPLE_RATIO <= row_count:
            with suppress(InfeasibleStartError):  # The sample's thresholds may cross in another row.
                minimum = self._minimize_fixed(self._fit_sample(start, restriction, sample_size), restriction)
                if minimum.status != SolverStatus.STALLED:
                    return minimum
        return self._minimize_fixed(start, restriction)

    def _fit_sample(self, start: Array, restriction: Restriction, size: int) -> Array:
        """Return a rough fit to a random sample, which saves about half the Newton steps on all the rows."""
        training = self.training
        rows = np.sort(np.random.default_rng(0).choice(len(self._design), size, replace=False, shuffle=False))
        weights = training.weights[rows] / training.weights[rows].mean()
        likelihood = self._build_partial_likelihood(rows, weights)
        return minimize_newton(
            likelihood.evaluate,
            start,
            restriction,
            self._parameter_scales,
            MAX_SAMPLE_STEPS,
            SAMPLE_TOLERANCE,
        ).parameters

    def _minimize_fixed(self, start: Array, restriction: Restriction) -> Minimum:
        return minimize_newton(
            self._likelihood.evaluate, start, restriction, self._parameter_scales, self.training.max_iter
        )

    def _invert_fixed_information(self, minimum: Minimum) -> tuple[Array, Array]:
        """Return a root of the inverse Hessian, and a mask of the separated or unidentified parameters."""
        count = len(self.parameters)
        is_free = self.is_free[:count]
        root = factor_restricted_inverse(minimum.hessian, Restriction(is_free))
        # Newton's steps also vanish on a flat ridge, and where a step has overshot into a flat tail.
        reference_root = factor_restricted_inverse(self._reference, Restriction(is_free))
        max_inflation = max(MAX_ROW_INFLATION * self.training.weights.sum(), DIVERGENT_INFLATION)
        is_flat = (np.square(root).sum(axis=1) > max_inflation * np.square(reference_root).sum(axis=1)).any()
        if not (
            minimum.status == SolverStatus.SEPARABLE or (is_flat and minimum.status == SolverStatus.OPTIMAL)
        ):
            return root, np.zeros(count, dtype=bool)
        free_block = np.ix_(is_free, is_free)
        root[is_free], separated = factor_singular_inverse(
            minimum.hessian[free_block],
            self._reference[free_block],
            self.transform[:count, :count][:, is_free],
        )
        return root, separated

    def _compute_jackknife_covariance(self, survey: SurveyDesign, minimum: Minimum) -> Array:
        """Return the covariance from a refit without each cluster, around the estimates of all the rows."""
        covariance = np.zeros(self.transform.shape)
        for weight_factors, variance_factor in survey.iterate_replicates():
            rows = np.flatnonzero(weight_factors)
            likelihood = self._build_partial_likelihood(rows, (self.training.weights * weight_factors)[rows])
            replicate = minimize_newton(
                likelihood.evaluate,
                minimum.parameters,
                Restriction(self.is_free),
                self._parameter_scales,
                self.training.max_iter,
            )
            separated = self._invert_fixed_information(replicate)[1]
            if separated.any() or replicate.status != SolverStatus.OPTIMAL:
                raise SeparationError(
                    'variance="jackknife" failed: without one of the clusters, there is no finite estimate '
                    f"of {self._format_names(separated)}. Merge rare levels, or use linearization."
                )
            deviation = self.transform @ (replicate.parameters - minimum.parameters)
            covariance += variance_factor * np.outer(deviation, deviation)
        return covariance

    def _build_partial_likelihood(
        self, rows: Array, weights: Array
    ) -> CumulativeLikelihood | MultinomialLikelihood:
        training = self.training
        return training.family.build_likelihood(
            self._design[rows], training.codes[rows], weights, self._expansion
        )

    def _format_names(self, mask: Array) -> str:
        return format_values(self.parameters[index].name for index in np.flatnonzero(mask))

    def _collect_estimates(
        self, minimum: Minimum, root: Array, separated: Array, modes: list[Array], mode_variances: list[Array]
    ) -> FormulaEstimates:
        training = self.training
        survey = training.survey
        if survey is None:
            transformed_root = self.transform @ root
            covariance = transformed_root @ transformed_root.T
            effective_parameter_count = float(np.count_nonzero(self.is_free))
        else:
            score_covariance = survey.compute_total_covariance(
                self._likelihood.compute_scores(minimum.parameters)
            )
            covariance, effective_parameter_count = compute_sandwich(root, score_covariance, self.transform)
            if survey.uses_jackknife:
                covariance = self._compute_jackknife_covariance(survey, minimum)
        values, deviations = np.split(self.transform @ minimum.parameters, [len(self.parameters)])
        model = training.family.build_probabilities(self.parameters, values, deviations, modes)
        crossing_count = 0
        if isinstance(model, CumulativeProbabilities):
            crossing_count = int(model.find_crossing_rows(training.design).sum())
        return FormulaEstimates(
            family=training.family,
            parameters=self.parameters,
            values=values,
            covariance=covariance,
            aliased=~self.is_free[: len(values)],
            separated=separated,
            deviations=deviations,
            modes=modes,
            mode_variances=mode_variances,
            log_likelihood=-minimum.value,
            effective_parameter_count=effective_parameter_count,
            label_weights=np.bincount(training.codes, training.weights),
            cluster_count=survey.cluster_count if survey else 0,
            stratum_count=survey.stratum_count if survey else 0,
            uses_jackknife=survey is not None and survey.uses_jackknife,
            crossing_count=crossing_count,
        )


class SeparationError(ValueError):
    """A parameter has no finite estimate, and the requested result needs one."""


def _center_dense_columns(matrix: Matrix) -> tuple[SparseMatrix, Array]:
    """Return `matrix` with the mean subtracted from each column that has no zero, and those means.

    A column such as a year is nearly collinear with the intercept until it is centered.
    """
    matrix = sp.csr_array(matrix)
    row_count, column_count = matrix.shape
    is_dense = np.bincount(matrix.indices, minlength=column_count) == row_count
    if not is_dense.any():
        return matrix, np.zeros(column_count)
    centers = is_dense * (np.ones(row_count) @ matrix) / row_count
    values = matrix.data - centers.take(matrix.indices)
    return sp.csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape), centers
