"""Tracing of a fitted estimator, through its wrappers, to a `Program`."""

from collections.abc import Sequence

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline

from minrisk.auto.classifier import AutoClassifier
from minrisk.estimators.base import CostClassifier
from minrisk.estimators.convex import ConvexClassifier
from minrisk.estimators.formula_base import FormulaClassifier
from minrisk.estimators.inspection import unwrap_estimator
from minrisk.estimators.minimum_cost import MinimumCost
from minrisk.estimators.policy_attributes import get_action_indices
from minrisk.export.columns import (
    Column,
    RawColumn,
    Table,
    list_input_names,
    read_number,
    resolve_columns,
    stack_columns,
)
from minrisk.export.decision import convert_posterior, find_optimal_actions
from minrisk.export.formula_models import convert_formula_model
from minrisk.export.functions import compute_softmax
from minrisk.export.predictors import convert_output, convert_predictor
from minrisk.export.program import Program, Tracer, UnsupportedModelError
from minrisk.export.table_encoder import convert_table_encoder
from minrisk.export.tensor import Tensor, concatenate, is_equal, log, maximum
from minrisk.export.transformers import convert_steps
from minrisk.learners.probability_model import ProbabilityModel
from minrisk.predictors.external import MIN_SCORE_PROBABILITY
from minrisk.predictors.linear import LinearPredictor
from minrisk.predictors.outputs import BasisOutput
from minrisk.preprocessing.parsing import find_name
from minrisk.runtime.arrays import Array, Label
from minrisk.runtime.messages import format_values

_INT64_RANGE = range(-(2**63), 2**63)


def trace_model(estimator: BaseEstimator, *, linear_only: bool = False) -> Program:
    """Return the program that computes `estimator.predict` and any `predict_proba`."""
    model = unwrap_estimator(estimator)[0]
    tracer = Tracer(linear_only)
    table = _convert_wrappers(tracer, estimator, None)[1]
    scores = _convert_scores(tracer, model, table)
    policy = model.policy
    probabilities = None
    if model.is_probabilistic:
        posterior = convert_posterior(policy, scores)
        cost_values = [_read_cost_column(tracer, model, table, name) for name in policy.costs.columns]
        is_optimal = find_optimal_actions(policy, posterior, cost_values)
        probabilities = posterior.take(model.class_ranks_)
    else:
        is_optimal = scores >= scores.max()
    inputs = list(tracer.inputs.values())
    if numbers := [column for column in inputs if column.kind != "category"]:
        names = format_values(column.name for column in numbers)
        tracer.reject_rows(is_equal(abs(concatenate(numbers)), np.inf), f"A number is infinite in {names}")
    actions = _convert_labels(policy.costs.actions)
    return Program(inputs, tracer.checks, is_optimal, actions, _convert_labels(model.classes_), probabilities)


def _convert_wrappers(tracer: Tracer, estimator: BaseEstimator, table: Table) -> tuple[BaseEstimator, Table]:
    """Return the classifier inside any freezing, searches and pipelines, and the table that it receives."""
    if isinstance(estimator, FrozenEstimator):
        return _convert_wrappers(tracer, estimator.estimator, table)
    if "best_estimator_" in vars(estimator):
        return _convert_wrappers(tracer, estimator.best_estimator_, table)
    if isinstance(estimator, Pipeline):
        return _convert_wrappers(tracer, estimator[-1], convert_steps(tracer, estimator.steps[:-1], table))
    return estimator.resolve_fitted() if isinstance(estimator, CostClassifier) else estimator, table


def _convert_scores(tracer: Tracer, model: BaseEstimator, table: Table) -> Tensor:
    """Return the scores in rank order, as `map_scores` does."""
    match model:
        case AutoClassifier():
            return _convert_scores(tracer, model.model_, convert_table_encoder(tracer, model.encoder_, table))
        case MinimumCost():
            predictor = model.predictor
            scores = _convert_classifier(
                tracer, predictor.estimator, table, predictor.output.calibrator is not None
            )
            return convert_output(predictor.output, scores.take(predictor.columns))
        case FormulaClassifier():
            return convert_formula_model(tracer, model, table)
        case ConvexClassifier() | ProbabilityModel():
            return convert_predictor(tracer, model.predictor, resolve_columns(table, list_input_names(model)))
    raise UnsupportedModelError(f"the estimator {type(model).__name__}")


def _convert_classifier(
    tracer: Tracer, estimator: BaseEstimator, table: Table, for_calibration: bool
) -> Tensor:
    """Return a score for each of `classes_`, as `compute_classifier_scores` does."""
    model, table = _convert_wrappers(tracer, estimator, table)
    if type(model) is LogisticRegression:
        class_count = len(model.classes_)
        basis = np.eye(class_count)[:, -len(model.coef_) :]  # Of two classes, the first has the score 0.
        output = BasisOutput(basis, basis @ np.broadcast_to(model.intercept_, len(model.coef_)))
        columns = resolve_columns(table, list_input_names(model))
        probabilities = compute_softmax(
            convert_predictor(tracer, LinearPredictor(model.coef_, output), columns)
        )
    else:
        scores = _convert_scores(tracer, model, table)
        if not isinstance(model, CostClassifier):
            probabilities = compute_softmax(scores).take(model.class_ranks_)
        elif model.is_probabilistic:
            probabilities = convert_posterior(model.policy, scores).take(model.class_ranks_)
        else:
            scores = scores.take(get_action_indices(model))
            return scores - scores.take([0]) if scores.width == 2 else scores
    return log(maximum(probabilities, MIN_SCORE_PROBABILITY) if for_calibration else probabilities)


def _read_cost_column(tracer: Tracer, model: CostClassifier, table: Table, name: str) -> Tensor:
    """Return the values of a column that a cost expression names."""
    kind = "number"
    names: Sequence[str] = list_input_names(model)
    if isinstance(model, AutoClassifier):  # It ignores the letter case of names.
        schemas = [schema for schema in model.encoder_.schema_.columns if schema.kind != "category"]
        if (index := find_name(name, [schema.name for schema in schemas])) is None:
            raise UnsupportedModelError(f"the cost's column {name!r}", "it is not among the numeric columns")
        name = schemas[index].name
        kind = schemas[index].kind
        names = model.encoder_.input_names_
    if table is not None and name not in names:
        raise UnsupportedModelError(f"the cost's column {name!r}", "the pipeline's steps do not output it")
    column: Column = RawColumn(name) if table is None else table[names.index(name)]
    values = stack_columns(tracer, [read_number(tracer, column, kind)])
    tracer.require_finite(values, f"The cost depends on the column {name!r}, which is missing or infinite")
    return values


def _convert_labels(labels: Array) -> list[Label]:
    """Return `labels` as values of one type that both formats have. Any others become text."""
    values = [label.item() if isinstance(label, np.number | np.bool_) else label for label in labels]
    types = set(map(type, values))
    if types in ({bool}, {float}) or (types == {int} and all(value in _INT64_RANGE for value in values)):
        return values
    texts: list[Label] = list(map(str, values))
    if len(set(texts)) < len(texts):
        raise UnsupportedModelError(f"the labels {format_values(values)}", "two of them are the same as text")
    return texts
