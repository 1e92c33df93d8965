"""The Bayes rule on top of any classifier."""

import copy
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags

from minrisk.decision.calibration import CALIBRATION_METHODS, fit_calibrator
from minrisk.decision.constraints import ConstraintSettings
from minrisk.decision.validation_set import ValidationSet, encode_groups
from minrisk.estimators.base import (
    CostClassifier,
    fit_constrained_attributes,
    replace_fitted_attributes,
)
from minrisk.estimators.cross_fitting import (
    Splitter,
    compute_level_scores,
    compute_out_of_fold_scores,
    fit_classifier,
)
from minrisk.estimators.inspection import unwrap_estimator
from minrisk.estimators.parameter_docs import document_estimator
from minrisk.estimators.policy_attributes import describe_levels, get_prior_attributes
from minrisk.estimators.profiling import is_representative, profile_predictions
from minrisk.predictors.base import ScoreFunction, map_scores
from minrisk.predictors.external import Classifier, ClassSubsetOutput, ExternalPredictor, has_probabilities
from minrisk.runtime.arrays import (
    Array,
    CostLike,
    FittedAttributes,
    Label,
    LabelOrder,
    MatrixLike,
    Priors,
    VectorLike,
)
from minrisk.runtime.messages import format_values, validate_choice
from minrisk.targets.cost_table import build_cost_table
from minrisk.targets.labels import read_labels
from minrisk.targets.levels import Levels, find_levels
from minrisk.targets.target import Target, read_target
from minrisk.targets.training_sketch import sketch_table
from minrisk.targets.weights import align_priors


@document_estimator
@dataclass(eq=False, repr=False)
class MinimumCost(MetaEstimatorMixin, CostClassifier):
    """The Bayes rule under any classifier's probabilities, which are matched to the costs by label.

    `fit` trains a clone of `estimator`. A fitted estimator needs no `fit`. To keep it through `fit`, wrap it
    in scikit-learn's `FrozenEstimator`: the given rows, which must be new to it, then serve for
    calibration, constraints and prediction sets.

    Parameters
    ----------
    estimator : classifier
        It needs `predict_proba`, or `decision_function` if it is calibrated here.
    $label_parameters
    calibration : {"sigmoid", "isotonic", "temperature"}, default=None
        The method that calibrates the estimator's out-of-fold scores.
    cv : int or splitter, default=5
        The folds for calibration, constraints and prediction sets. An integer gives shuffled, stratified
        folds.
    training_shares : dict, default=None
        `{label: proportion or count}` that the estimator's probabilities reflect. `priors` needs it for
        an estimator that was fitted elsewhere, or that reweights or resamples the classes.
    $constraint_parameters

    Attributes
    ----------
    estimator_ : classifier
        The fitted estimator.
    calibrator_ : object
        The fitted calibrator, if `calibration` is set.
    $label_attributes
    $prior_attributes
    $constraint_attributes

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from minrisk import MinimumCost
    >>> X, y = [[0]] * 4, [0, 0, 0, 1]
    >>> MinimumCost(DummyClassifier(), cost=[[0, 1], [5, 0]]).fit(X, y).predict([[0]]).tolist()
    [1]
    """

    estimator: Classifier | None = None
    cost: CostLike | None = "zero_one"
    priors: Priors | None = None
    _: KW_ONLY
    order: LabelOrder | None = None
    positions: str = "auto"
    calibration: str | None = None
    cv: Splitter = 5
    training_shares: Priors | None = None
    max_rate: Mapping[Label, float] | None = None
    min_recall: Mapping[Label, float] | None = None
    confidence: float | None = None
    coverage: float | None = None

    if TYPE_CHECKING:  # Fitted attributes, which are not fields of the dataclass.
        estimator_: Classifier = NotImplemented
        columns_: Array = NotImplemented  # the index in `classes_` of each of the estimator's classes

    @document_estimator
    def fit(
        self,
        X: MatrixLike,
        y: VectorLike,
        sample_weight: VectorLike | None = None,
        *,
        groups: VectorLike | None = None,
    ) -> Self:
        """Fit a clone of `estimator`, and any calibrator, constraints and prediction sets.

        Parameters
        ----------
        $X
        $y
        $sample_weight
        groups : array-like of shape (n_samples,), default=None
            Rows with the same value are held out together, and count once in the guarantees.

        Returns
        -------
        self
            The fitted estimator.
        """
        estimator = self._validate_estimator()
        is_frozen = isinstance(estimator, FrozenEstimator)
        needs_held_out_scores = self.calibration is not None or self.constraint_settings.needs_validation_set
        if is_frozen and not needs_held_out_scores:
            replace_fitted_attributes(
                self, self._describe_prefitted(estimator, read_labels(y).declared_order)
            )
            return self
        target = self._read_target(estimator, y, sample_weight)
        columns = target.cost_table.columns
        cost_values = self.read_cost_columns(X, columns) if columns else None
        if isinstance(estimator, CostClassifier) and estimator.order is None and target.levels.declared:
            estimator = clone(estimator).set_params(order=target.levels.order)
        fitted = fit_classifier(estimator, X, y, sample_weight)
        has_known_priors = self.calibration is not None or not (is_frozen or _reweights_classes(estimator))
        level_weights = np.bincount(target.ranks, target.sample_weight, len(target.levels))
        attributes = self._describe(fitted, target.levels, level_weights if has_known_priors else None)
        if is_frozen or not isinstance(estimator, CostClassifier):  # Otherwise it has sketched these rows.
            attributes["training_sketch_"] = sketch_table(X, target.ranks, target.sample_weight)
        if needs_held_out_scores:
            units = encode_groups(groups, len(target.ranks))
            fold_groups = None if groups is None else units
            rows, scores = self._compute_held_out_scores(
                estimator, X, target, fold_groups, sample_weight is not None
            )
            if self.calibration is not None:
                scores = scores[:, target.present]
                calibrator = fit_calibrator(
                    self.calibration, scores, target.codes[rows], target.frequency_weights[rows]
                )
                scores = ClassSubsetOutput(target.present, len(target.levels), calibrator).compute_scores(
                    scores
                )
                attributes |= {"calibrator_": calibrator, "calibrated_ranks_": target.present}
            if self.constraint_settings.needs_validation_set:
                validation = ValidationSet.select(
                    scores, rows, target, units, groups is not None, cost_values
                )
                attributes = fit_constrained_attributes(self, attributes, validation)
        replace_fitted_attributes(self, attributes)
        # Another library's classifier may predict far more slowly than it fits.
        if _find_inner_classifier(fitted) is not None and not is_frozen:
            profile_predictions(self, X, target.sample_weight, is_representative(fitted, len(target.ranks)))
        return self

    @property
    def constraint_settings(self) -> ConstraintSettings:
        return ConstraintSettings(self.max_rate, self.min_recall, self.confidence, self.coverage)

    @property
    def predictor(self) -> ExternalPredictor:
        """The fitted estimator and calibrator, which map rows to log probabilities in rank order."""
        model = self.resolve_fitted()
        column_ranks = model.class_ranks_[model.columns_]
        ranks = vars(model).get("calibrated_ranks_", np.sort(column_ranks))
        columns = column_ranks.argsort()[np.isin(np.sort(column_ranks), ranks)]
        output = ClassSubsetOutput(ranks, len(model.order_), vars(model).get("calibrator_"))
        return ExternalPredictor(model.estimator_, columns, output)

    def map_scores(self, X: MatrixLike, function: ScoreFunction) -> Array:
        predictor = self.predictor
        return map_scores(predictor.output, predictor.predict_raw(X), function)

    def resolve_fitted(self) -> Self:
        if "estimator_" in vars(self):
            return self
        needs_fit = self.calibration is not None or self.constraint_settings.needs_validation_set
        if needs_fit or not hasattr(self.estimator, "classes_"):
            raise NotFittedError("This MinimumCost is not fitted yet. Call fit first.")
        model = copy.copy(self)
        replace_fitted_attributes(model, self._describe_prefitted(self._validate_estimator(), None))
        return model

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(self.estimator, BaseEstimator):
            tags.input_tags = copy.copy(get_tags(self.estimator).input_tags)
        return tags

    def _validate_estimator(self) -> Classifier:
        self.constraint_settings.validate()
        if self.calibration is not None:
            validate_choice("calibration", self.calibration, CALIBRATION_METHODS, "None or ")
        if self.estimator is None or not hasattr(self.estimator, "fit"):
            raise TypeError(f"estimator must be a classifier, not {self.estimator!r}.")
        if self.calibration is None and not has_probabilities(self.estimator):
            raise TypeError(
                f"{type(self.estimator).__name__} has no predict_proba, which the Bayes rule needs. "
                'Pass calibration="sigmoid" to derive probabilities from its scores.'
            )
        return self.estimator

    def _read_target(self, estimator: Classifier, y: VectorLike, sample_weight: VectorLike | None) -> Target:
        order = self.order if self.order is not None else _find_declared_order(estimator)
        known_labels = estimator.classes_ if isinstance(estimator, FrozenEstimator) else None
        return read_target(
            y,
            sample_weight,
            order=order,
            positions=self.positions,
            cost=self.effective_cost,
            priors=None,
            known_labels=known_labels,
        )

    def _compute_held_out_scores(
        self, estimator: Classifier, X: MatrixLike, target: Target, groups: Array | None, is_weighted: bool
    ) -> tuple[Array, Array]:
        """Return the indices of the held-out rows, and their scores in rank order."""
        for_calibration = self.calibration is not None
        if not isinstance(estimator, FrozenEstimator):
            return compute_out_of_fold_scores(
                estimator,
                X,
                target,
                self.cv,
                groups,
                is_weighted=is_weighted,
                for_calibration=for_calibration,
            )
        ranks = _get_class_ranks(estimator, target.levels)
        if len(unknown := np.setdiff1d(target.present, ranks)):
            labels = format_values(target.levels.order[unknown])
            raise ValueError(f"y holds {labels}, which the frozen estimator was not fitted on.")
        scores = compute_level_scores(estimator, X, target, ranks, for_calibration=for_calibration)
        if len(scores) != len(target.ranks):
            raise ValueError(f"X has {len(scores)} rows, but y has {len(target.ranks)} labels.")
        return np.arange(len(scores)), scores

    def _describe_prefitted(self, estimator: Classifier, label_order: LabelOrder | None) -> FittedAttributes:
        """Return the fitted attributes for an estimator that was fitted elsewhere."""
        orders = (self.order, label_order, _find_declared_order(estimator))
        order = next((order for order in orders if order is not None), None)
        classes = read_labels(estimator.classes_, "The estimator's classes_")
        return self._describe(estimator, find_levels([classes], order, self.positions), None)

    def _describe(
        self, estimator: Classifier, levels: Levels, level_weights: Array | None
    ) -> FittedAttributes:
        """Return the fitted attributes. `level_weights` is the training weight of each level, if known."""
        ranks = _get_class_ranks(estimator, levels)
        inner = _find_inner_classifier(estimator)
        if self.training_shares is not None:
            required = np.bincount(ranks, minlength=len(levels)) if level_weights is None else level_weights
            level_weights = align_priors(self.training_shares, levels, required, "training_shares")
        elif self.calibration is None and inner is not None and inner.policy.training_priors is not None:
            level_weights = np.bincount(ranks, inner.priors_, len(levels))  # Its probabilities reflect these.
        attributes = describe_levels(levels, build_cost_table(self.effective_cost, levels))
        attributes["estimator_"] = estimator
        attributes["ordered_"] = levels.declared
        attributes["columns_"] = levels.class_ranks.argsort()[ranks]
        for name in ("n_features_in_", "feature_names_in_"):
            if (value := getattr(estimator, name, None)) is not None:
                attributes[name] = value
        if level_weights is not None or self.priors is not None:
            attributes |= get_prior_attributes(levels, level_weights, self.priors)
        return attributes


def _get_class_ranks(estimator: Classifier, levels: Levels) -> Array:
    return levels.get_ranks(np.asarray(estimator.classes_).tolist(), "The estimator's classes_")


def _find_inner_classifier(estimator: Classifier) -> CostClassifier | None:
    """Return the fitted classifier of this package inside any freezing, searches and pipelines."""
    try:
        return unwrap_estimator(estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator)[
            0
        ]
    except TypeError, NotFittedError:
        return None


def _find_declared_order(estimator: Classifier) -> LabelOrder | None:
    """Return the order that the estimator was fitted with, or that it or one of its steps was given."""
    inner = _find_inner_classifier(estimator)
    if inner is not None and inner.levels.declared:
        return inner.order_
    steps = [estimator, *(estimator.get_params().values() if isinstance(estimator, BaseEstimator) else ())]
    orders = [vars(step).get("order") for step in steps if type(step).__module__.startswith("minrisk.")]
    return next((order for order in orders if order is not None), None)


def _reweights_classes(estimator: Classifier) -> bool:
    parameters = estimator.get_params().items()
    return any(name.endswith("class_weight") and value is not None for name, value in parameters)
