"""The estimates, tests, intervals and effects of a fitted formula model."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from minrisk.estimators.formula_base import FormulaClassifier
from minrisk.estimators.formula_docs import document_formula_model
from minrisk.estimators.inferential import NoInferenceError
from minrisk.inference.comparison import MaximizedLikelihood
from minrisk.inference.effects import tabulate_effects
from minrisk.inference.families import INTERCEPT
from minrisk.inference.fitting import SeparationError
from minrisk.inference.formula.columns import TableLike, find_complete_rows, read_frame, read_row_values
from minrisk.inference.formula_effects import compute_probability_intervals, compute_variable_effects
from minrisk.inference.formula_estimates import FormulaEstimates
from minrisk.inference.formula_summary import describe_separation, summarize_formula_fit
from minrisk.inference.profile import compute_profile_intervals
from minrisk.inference.summary import describe_interval
from minrisk.inference.table import Table
from minrisk.inference.term_tests import run_anova, run_wald_test, select_parameters
from minrisk.inference.training import TrainingSet
from minrisk.inference.training_rows import RowValues, read_weights
from minrisk.inference.wald import compute_critical_value
from minrisk.runtime.messages import format_values, validate_choice
from minrisk.runtime.threads import serial_blas
from minrisk.solvers.problem import SolverStatus


class FormulaModel(FormulaClassifier):
    """A formula classifier with its statistics. Costs and priors play no part in them."""

    @property
    def params_(self) -> pd.Series:
        estimates = self.resolve_fitted().estimates_
        return pd.Series(estimates.reported_values, estimates.names, name="estimate")

    @property
    def standard_errors_(self) -> pd.Series:
        estimates = self._get_estimates()
        return pd.Series(estimates.standard_errors, estimates.names, name="std_error")

    @property
    def covariance_(self) -> pd.DataFrame:
        estimates = self._get_estimates()
        count = len(estimates.values)
        is_estimable = np.outer(estimates.is_estimable, estimates.is_estimable)
        covariance = np.where(is_estimable, estimates.covariance[:count, :count], np.nan)
        return pd.DataFrame(covariance, estimates.names, estimates.names)

    @property
    def log_likelihood_(self) -> float:
        return self.resolve_fitted().estimates_.log_likelihood

    @property
    def aic_(self) -> float:
        return self._get_estimates().aic

    @property
    def bic_(self) -> float:
        if self._get_estimates().is_survey:
            raise NoInferenceError("A model with a survey design has no BIC. Its aic_ is design-based.")
        return self.estimates_.bic

    @property
    def design_df_(self) -> float:
        return self.resolve_fitted().estimates_.design_df

    @property
    def n_observations_(self) -> int:
        return self.resolve_fitted().estimates_.observation_count

    @document_formula_model
    def summary(self, *, confidence: float = 0.95) -> Table:
        """Return the estimates with their standard errors, p-values, intervals and odds ratios.

        Parameters
        ----------
        $confidence

        Returns
        -------
        Table
            A row for each parameter, with notes on the fit.
        """
        estimates = self._get_estimates()
        return summarize_formula_fit(
            self.formula, estimates, self.specification_, self.n_dropped_, confidence
        )

    def anova(self, method: str = "auto") -> Table:
        """Test each term, in the model without the interactions that contain it (type II).

        Parameters
        ----------
        method : {"auto", "likelihood_ratio", "wald"}, default="auto"
            "auto" is "wald" under a survey design, and otherwise "likelihood_ratio", which refits the model.

        Returns
        -------
        Table
            A row for each location, nominal and scale term.
        """
        validate_choice("method", method, ["auto", "likelihood_ratio", "wald"])
        estimates = self._get_estimates()
        training = None
        if method == "likelihood_ratio" or (method == "auto" and not estimates.is_survey):
            self._validate_independent("A likelihood-ratio test", 'method="wald"')
            training = self._get_training_set('Refit it, or pass method="wald".')
        with serial_blas:
            return run_anova(estimates, self.specification_, training)

    def wald_test(self, terms: str | Sequence[str]) -> Table:
        """Test whether all the coefficients of some terms are zero.

        Parameters
        ----------
        terms : str or list of str
            Terms such as "temp:contact", "nominal:sex" and "scale:temp", or names in `params_`.

        Returns
        -------
        Table
            One row, with a chi-squared test, or an adjusted F test under a survey design.
        """
        return run_wald_test(self._get_estimates(), self.specification_, terms)

    @document_formula_model
    def conf_int(
        self, method: str = "wald", *, confidence: float = 0.95, terms: str | Sequence[str] | None = None
    ) -> pd.DataFrame:
        """Return confidence intervals of the parameters.

        Parameters
        ----------
        method : {"wald", "profile"}, default="wald"
            "profile" inverts the likelihood-ratio test, which is more accurate in small samples and slower.
        $confidence
        terms : str or list of str, default=None
            The terms, or names in `params_`. None is every parameter, except that "profile" omits the
            thresholds and intercepts.

        Returns
        -------
        DataFrame
            The columns "low" and "high", indexed by parameter.
        """
        validate_choice("method", method, ["wald", "profile"])
        estimates = self._get_estimates()
        critical_value = compute_critical_value(confidence, estimates.design_df)
        if terms is None:
            is_selected = np.array(
                [method == "wald" or item.column != INTERCEPT for item in estimates.parameters]
            )
        else:
            names = [terms] if isinstance(terms, str) else terms
            is_selected = np.any(
                [select_parameters(estimates, self.specification_, name) for name in names], axis=0
            )
        indices = np.flatnonzero(is_selected)
        if method == "wald":
            half_widths = critical_value * estimates.standard_errors[indices, None]
            bounds = estimates.values[indices, None] + half_widths * [-1, 1]
        else:
            self._validate_independent("A profile interval", 'method="wald"')
            training = self._get_training_set('Refit it, or pass method="wald".')
            with serial_blas:
                bounds = compute_profile_intervals(estimates, training, indices, critical_value)
        return pd.DataFrame(bounds, np.array(estimates.names)[indices], ["low", "high"])

    @document_formula_model
    def marginal_effects(
        self, data: TableLike, weights: RowValues = None, *, confidence: float = 0.95
    ) -> Table:
        """Return each variable's effect on each level's probability, averaged over the complete rows.

        An effect passes through every term that reads the variable. It is the slope for a numeric column,
        and the change from the reference level for a categorical or 0/1 column. Random intercepts are
        integrated out, so the effects are population averages.

        Parameters
        ----------
        $data
        weights : str or array-like, default=None
            The weights of the average. None uses the weight column of `fit`, if `data` has it.
        $confidence

        Returns
        -------
        Table
            A row for each effect and level, with a standard error by the delta method.
        """
        estimates = self._get_finite_estimates()
        compute_critical_value(confidence)  # This validates it before the work.
        specification = self.specification_
        frame = read_frame(data)
        if weights is None and self.weight_column_ in frame.columns:
            weights = self.weight_column_
        row_weights = np.ones(len(frame))
        if weights is not None:
            row_weights = read_weights(read_row_values(frame, weights, "weights"), "weights")
        columns = specification.select_variables(frame)
        is_used = find_complete_rows(columns.values(), len(frame)) & (row_weights > 0)
        if not is_used.any():
            raise ValueError("No row has a value in every column of the model, and a positive weight.")
        columns = specification.validate_columns({name: column[is_used] for name, column in columns.items()})
        with serial_blas:
            names, effects = compute_variable_effects(
                estimates, specification, columns, frame.index[is_used], row_weights[is_used]
            )
        weighting = f", weighted by {weights!r}" if isinstance(weights, str) else ""
        notes = [
            f"The average is over {np.count_nonzero(is_used):,} rows{weighting}.",
            describe_interval(confidence),
        ]
        if blank := [
            name for name, values in zip(names, effects.values, strict=True) if np.isnan(values).any()
        ]:
            notes.append(
                f"{format_values(blank)} are aliased, or have no slope because a term is a step function."
            )
        return tabulate_effects(
            names, estimates.family.labels, effects, confidence, estimates.design_df, notes
        )

    @document_formula_model
    def predict_proba_interval(self, data: TableLike, confidence: float = 0.95) -> pd.DataFrame:
        """Return each level's probability with a Wald interval on the logit scale.

        The probabilities are those of the training sample, whatever `priors` is.

        Parameters
        ----------
        $data
        $confidence

        Returns
        -------
        DataFrame
            The index of `data`, and columns by ("probability", "low" or "high") and level, so that
            `frame["low"]` has a column for each level. The bounds are NaN where the curves cross.
        """
        estimates = self._get_finite_estimates()
        critical_value = compute_critical_value(confidence, estimates.design_df)
        frame = read_frame(data)
        results = np.zeros((3, len(frame), len(self.order_)))
        with serial_blas:
            intervals = compute_probability_intervals(estimates, self._build_design(frame), critical_value)
        results[:, :, self._get_fitted_ranks()] = intervals
        columns = pd.MultiIndex.from_product(
            [["probability", "low", "high"], self.order_], names=[None, "level"]
        )
        return pd.DataFrame(np.hstack(list(results)), frame.index, columns)

    def get_maximized_likelihood(self) -> MaximizedLikelihood:
        """Return what `likelihood_ratio` compares.

        :meta private:
        """
        estimates = self._get_estimates()
        self._validate_independent("A likelihood-ratio test", "wald_test")
        specification = self.specification_
        return MaximizedLikelihood(
            estimates.family.description,
            estimates.log_likelihood,
            estimates.parameter_count,
            estimates.family.labels,
            estimates.label_weights,
            list(dict.fromkeys(name for factor in specification.factors for name in factor.columns))
            + [f"(1 | {grouping.name})" for grouping in specification.groupings],
        )

    def _get_estimates(self) -> FormulaEstimates:
        status = self.resolve_fitted().result_.status
        if status not in (SolverStatus.OPTIMAL, SolverStatus.SEPARABLE):
            raise NoInferenceError(
                f"Inference needs the likelihood's maximum, but the fit ended as '{status}'."
            )
        return self.estimates_

    def _get_finite_estimates(self) -> FormulaEstimates:
        estimates = self._get_estimates()
        if estimates.separated.any():
            raise SeparationError(describe_separation(estimates))
        return estimates

    def _get_training_set(self, advice: str) -> TrainingSet:
        if "_training_set" not in vars(self):
            raise ValueError(
                f"This method refits the model, and a model file does not hold the training rows. {advice}"
            )
        return self._training_set

    def _validate_independent(self, method: str, alternative: str) -> None:
        if self.estimates_.is_survey:
            raise ValueError(
                f"{method} needs independent observations. Under a survey design, use {alternative}."
            )
