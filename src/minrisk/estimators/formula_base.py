"""The base of the models that are stated by a formula and fitted to a data frame."""

from collections.abc import Mapping
from numbers import Integral
from typing import Self

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from minrisk.estimators.base import (
    CostClassifier,
    get_level_attributes,
    replace_fitted_attributes,
)
from minrisk.estimators.formula_docs import document_formula_model
from minrisk.estimators.policy_attributes import get_prior_attributes
from minrisk.estimators.profiling import MIN_ROWS_PER_WEIGHT, sample_training_rows, store_prediction_profile
from minrisk.inference.design import Design
from minrisk.inference.families import Family
from minrisk.inference.fitting import LikelihoodProblem
from minrisk.inference.formula.builder import SpecificationBuilder
from minrisk.inference.formula.columns import TableLike, get_column, read_frame, read_row_values
from minrisk.inference.formula.specification import Specification
from minrisk.inference.formula_estimates import FormulaEstimates
from minrisk.inference.formula_summary import describe_crossing, describe_separation, list_diagnostics
from minrisk.inference.likelihood.newton import Minimum
from minrisk.inference.probabilities import CumulativeProbabilities, iterate_tiles
from minrisk.inference.training import TrainingSet
from minrisk.inference.training_rows import RowValues, SamplingArguments, select_rows
from minrisk.predictors.base import ScoreFunction
from minrisk.preprocessing.numeric import NumberSchema
from minrisk.runtime.arrays import Array, FittedAttributes, MatrixLike, VectorLike
from minrisk.runtime.messages import format_values, warn_user
from minrisk.runtime.threads import serial_blas
from minrisk.solvers.problem import Result, SolverStatus
from minrisk.targets.target import Target, read_target
from minrisk.targets.training_profile import profile_table
from minrisk.targets.training_sketch import sketch_table


class FormulaClassifier(CostClassifier):
    """Fitting and prediction. A subclass states the family, and `FormulaModel` adds the statistics."""

    formula: str
    max_iter: int
    specification_: Specification
    estimates_: FormulaEstimates
    result_: Result
    n_dropped_: int
    weight_column_: str | None
    number_schemas_: list[NumberSchema]  # Only the command line sets it, to its file's notations.
    _training_set: TrainingSet

    @property
    def target_name_(self) -> str:
        return self.resolve_fitted().specification_.response

    @property
    def ordered_(self) -> bool:
        return self.resolve_fitted().has_ordered_levels

    @document_formula_model
    def fit(
        self,
        data: TableLike,
        y: VectorLike | None = None,
        *,
        frequency_weights: RowValues = None,
        sampling_weights: RowValues = None,
        cluster: RowValues = None,
        strata: RowValues = None,
        population_size: RowValues = None,
        variance: str = "linearization",
        offset: str | None = None,
    ) -> Self:
        """Maximize the likelihood. Rows with a missing value are dropped, and counted in `n_dropped_`.

        Parameters
        ----------
        $data
        y : array-like of shape (n_samples,), default=None
            The labels. None reads the formula's response from `data`.
        frequency_weights : str or array-like, default=None
            The number of identical observations that each row stands for. Like the next four parameters,
            it is a column's name or a value for each row.
        sampling_weights : str or array-like, default=None
            Survey or inverse-probability weights, whose scale is irrelevant. This or any of the next three
            parameters gives design-based standard errors.
        cluster : str or array-like, default=None
            The primary sampling unit of each row. None makes each row one.
        strata : str or array-like, default=None
            The stratum of each row. Clusters are identified within their stratum.
        population_size : str or array-like, default=None
            The number of clusters in the population of the row's stratum, for the finite-population
            correction. None assumes sampling with replacement.
        variance : {"linearization", "jackknife"}, default="linearization"
            The variance estimator under a survey design. The jackknife refits the model without each
            cluster, of at most 1,000, and its intervals are more accurate where the clusters are few.
        offset : str, default=None
            A column that is added to the location with a coefficient of 1, as `offset(column)` in the
            formula is. Predictions read it too.

        Returns
        -------
        self
            The fitted estimator.
        """
        if not (isinstance(self.max_iter, Integral) and self.max_iter >= 1):
            raise ValueError(f"max_iter must be an integer of at least 1, not {self.max_iter!r}.")
        frame = read_frame(data)
        sampling = SamplingArguments(frequency_weights, sampling_weights, cluster, strata, population_size)
        reserved = {value for value in sampling if isinstance(value, str)}
        candidates = [name for name in frame.columns if isinstance(name, str) and name not in reserved]
        builder = self._parse(offset, candidates, sampling.is_survey)
        response = (
            get_column(frame, builder.response, "formula") if y is None else read_row_values(frame, y, "y")
        )
        columns = builder.select_columns(frame)
        rows = select_rows(frame, [response, *columns.values()], sampling, variance)
        if not rows.mask.all():
            response = response[rows.mask]
            columns = {name: column[rows.mask] for name, column in columns.items()}
        target = self._read_target(response, rows.weights)
        if target.cost_table.columns:  # A prediction would fail without them.
            self.read_cost_columns(frame[rows.mask], target.cost_table.columns)
        family = self._build_family(target)
        with serial_blas:
            specification, design = builder.build(columns, response.index)
            training = TrainingSet(
                family,
                design,
                specification.list_design_columns(),
                target.codes,
                rows.weights,
                rows.survey,
                int(self.max_iter),
            )
            estimates, minimum = LikelihoodProblem(training).fit()

        level_weights = np.bincount(target.ranks, rows.weights, len(target.levels))
        attributes: FittedAttributes = {
            "specification_": specification,
            "estimates_": estimates,
            "result_": _describe_result(minimum, estimates),
            "n_iter_": minimum.iteration_count,
            "n_dropped_": rows.dropped_count,
            "training_sketch_": sketch_table(
                frame.loc[rows.mask, list(specification.columns)], target.ranks, rows.weights
            ),
            "weight_column_": sampling.weight_column,
            "feature_names_in_": np.array(specification.columns, dtype=object),
            "n_features_in_": len(specification.columns),
        }
        attributes |= get_level_attributes(target) | get_prior_attributes(
            target.levels, level_weights, self.priors
        )
        replace_fitted_attributes(self, attributes)
        self._store_profiles(frame, columns, np.flatnonzero(rows.mask), rows.weights)
        self._training_set = training  # A model file omits it.
        self._warn_of_diagnostics()
        return self

    @document_formula_model
    def score(
        self,
        X: MatrixLike,
        y: VectorLike | None = None,
        sample_weight: VectorLike | None = None,
        sample_cost: MatrixLike | None = None,
    ) -> float:
        """Return minus the mean cost of the predictions, under `priors` if set.

        Parameters
        ----------
        X : DataFrame
            The rows.
        y : array-like of shape (n_samples,), default=None
            The labels. None reads the formula's response from `X`.
        sample_weight : array-like of shape (n_samples,), default=None
            A nonnegative weight for each row.
        sample_cost : array-like of shape (n_samples, n_actions), default=None
            The cost of each action for each row, in place of the model's costs.

        Returns
        -------
        float
            The negated mean cost, so that higher is better.
        """
        if y is None:
            y = get_column(read_frame(X), self.resolve_fitted().specification_.response, "formula")
        return super().score(X, y, sample_weight, sample_cost)

    def _store_profiles(
        self, frame: pd.DataFrame, columns: Mapping[str, pd.Series], used_rows: Array, weights: Array
    ) -> None:
        """Set the profiles of the `used_rows` of `frame`, whose values are `columns`."""
        sample = sample_training_rows(weights)
        if self.specification_.variables:
            values, levels = self.specification_.encode_variables(columns)
            is_numeric = np.array([variable.is_numeric for variable in self.specification_.variables])
            self.column_profile_ = profile_table(values, levels, is_numeric, weights, sample)
        parameter_count = len(self.estimates_.values)
        is_representative = len(weights) >= MIN_ROWS_PER_WEIGHT * parameter_count
        is_representative &= not self.specification_.groupings
        store_prediction_profile(self, self.predict(frame.iloc[used_rows[sample]]), is_representative)

    def read_cost_columns(self, X: MatrixLike, names: tuple[str, ...]) -> Array:
        return super().read_cost_columns(read_frame(X), names)

    def map_scores(self, X: MatrixLike, function: ScoreFunction) -> Array:
        design = self._build_design(read_frame(X))
        model = self.estimates_.probability_model
        ranks = self._get_fitted_ranks()
        results = []
        for tile in iterate_tiles(len(design), 16 * len(self.order_)):
            rows = design[tile]
            scores = np.full((len(rows), len(self.order_)), -np.inf, order="F")
            with serial_blas:
                scores[:, ranks] = model.compute_log_probabilities(rows)
            results.append(function(scores))
        return np.concatenate(results)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        tags.input_tags.string = True
        tags.target_tags.required = False
        return tags

    def _parse(self, offset: str | None, candidates: list[str], is_survey: bool) -> SpecificationBuilder:
        """Validate the parameters, and parse the formulas."""
        raise NotImplementedError

    def _build_family(self, target: Target) -> Family:
        raise NotImplementedError

    def _read_target(self, response: pd.Series, weights: Array) -> Target:
        response = response.infer_objects()
        if response.dtype.kind == "f" and (response % 1 == 0).all():
            response = response.astype(np.int64)  # pandas reads integers with missing values as floats.
        return read_target(
            response,
            weights,
            order=self.order,
            positions=self.positions,
            cost=self.effective_cost,
            priors=None,
            ordered_model=type(self).__name__ if self.requires_order else "",
        )

    def _get_fitted_ranks(self) -> Array:
        """Return the ranks of the levels that had training rows."""
        return np.sort(self.class_ranks_[self.class_shares_ > 0])

    def _build_design(self, frame: pd.DataFrame) -> Design:
        """Return the design of new rows, and warn of those whose curves cross."""
        specification = self.resolve_fitted().specification_
        if not len(frame):
            raise ValueError("The data have no rows.")
        columns = specification.validate_columns(specification.select_columns(frame))
        design = specification.build_design(columns, frame.index)
        model = self.estimates_.probability_model
        if (
            isinstance(model, CumulativeProbabilities)
            and (is_crossing := model.find_crossing_rows(design)).any()
        ):
            warn_user(
                describe_crossing(specification, f"the rows {format_values(frame.index[is_crossing], 5)}")
            )
        return design

    def _warn_of_diagnostics(self) -> None:
        status = self.result_.status
        if status == SolverStatus.SEPARABLE:
            warn_user(describe_separation(self.estimates_), ConvergenceWarning)
        elif status != SolverStatus.OPTIMAL:
            advice = "Raise max_iter" if status == SolverStatus.MAX_ITER else "Center the scale terms"
            warn_user(
                f"{type(self).__name__} stopped with status '{status}'. {advice}, or simplify the model.",
                ConvergenceWarning,
            )
        for message in list_diagnostics(self.estimates_, self.specification_):
            warn_user(message)


def _describe_result(minimum: Minimum, estimates: FormulaEstimates) -> Result:
    """Return the result in the units of the other models: the mean loss, and an estimated relative gap."""
    gap = min(max(minimum.decrement, 0.0) / max(minimum.value, 1e-300), 1.0)
    objective = minimum.value / float(estimates.label_weights.sum())
    solver = "bfgs" if len(estimates.deviations) else "newton"
    return Result(str(minimum.status), objective, gap, False, minimum.iteration_count, solver)
