"""The converters of predictors, output layers and calibrators. Scores are in rank order."""

from collections.abc import Sequence

import numpy as np

from minrisk.decision.calibration import (
    MIN_PROBABILITY,
    IsotonicCalibrator,
    SigmoidCalibrator,
    TemperatureCalibrator,
)
from minrisk.export.columns import (
    Column,
    IndicatorColumn,
    RawColumn,
    multiply_columns,
    stack_columns,
)
from minrisk.export.derived import convert_derived_features, convert_feature_map, convert_ramps
from minrisk.export.functions import (
    compute_level_log_probabilities,
    compute_log_sigmoid,
    compute_log_sum_exp,
    compute_softmax,
    count_true,
)
from minrisk.export.program import Tracer, UnsupportedModelError
from minrisk.export.tensor import (
    Tensor,
    add_all,
    apply,
    clip,
    compute_manhattan_distances,
    concatenate,
    exp,
    log,
    maximum,
    select_rows,
    where,
)
from minrisk.export.trees import convert_boosted_trees, convert_forest
from minrisk.kernels.expansion import KernelExpansion
from minrisk.predictors.additive import SplineOutput
from minrisk.predictors.base import OutputLayer, Predictor
from minrisk.predictors.derived import DerivedPredictor
from minrisk.predictors.ensemble import EnsemblePredictor
from minrisk.predictors.external import ClassSubsetOutput, ScoreTransform
from minrisk.predictors.gaussian_process import GaussianProcessPredictor
from minrisk.predictors.kernel import KernelPredictor
from minrisk.predictors.linear import LinearPredictor
from minrisk.predictors.outputs import BasisOutput, CumulativeOutput, SubsetLinkOutput
from minrisk.predictors.trees import BoostedTreesPredictor, ForestPredictor
from minrisk.runtime.arrays import Array, Matrix
from minrisk.runtime.messages import format_values

# A squared distance below this multiple of the squared norms is rounding error, as in `GaussianKernel`.
_DISTANCE_TOLERANCE = 2e-15


def convert_predictor(tracer: Tracer, predictor: Predictor[Matrix], columns: Sequence[Column]) -> Tensor:
    """Return the scores of the features `columns`, which must be finite."""
    raw_columns = [column for column in columns if isinstance(column, RawColumn)]
    if raw_columns:
        names = format_values(column.name for column in raw_columns)
        tracer.require_finite(
            stack_columns(tracer, raw_columns), f"A number is missing or infinite in {names}"
        )
    numbers = [column for column in columns if not isinstance(column, IndicatorColumn | RawColumn)]
    if numbers and not isinstance(predictor, LinearPredictor):  # A product propagates NaN and infinity.
        tracer.require_finite(stack_columns(tracer, numbers), "A feature is missing or too large")
    return _convert_scores(tracer, predictor, columns)


def convert_output(output: OutputLayer, raw: Tensor) -> Tensor:
    match output:
        case BasisOutput():
            return raw @ output.basis.T + output.intercept
        case CumulativeOutput():
            return compute_level_log_probabilities(output.link, output.thresholds - raw)
        case SplineOutput():
            return convert_ramps(output.spline, raw.take(output.spline.features))
        case SubsetLinkOutput():
            return convert_output(output.subset, convert_output(output.link, raw))
        case ClassSubsetOutput():
            calibrated = raw if output.calibrator is None else _convert_calibrator(output.calibrator, raw)
            if np.array_equal(output.ranks, np.arange(output.class_count)):
                return calibrated
            sources = np.full(output.class_count, raw.width)
            sources[output.ranks] = np.arange(raw.width)
            return concatenate([calibrated, -np.inf]).take(sources)
    raise UnsupportedModelError(f"the output layer {type(output).__name__}")


def _convert_scores(tracer: Tracer, predictor: Predictor[Matrix], columns: Sequence[Column]) -> Tensor:
    if tracer.linear_only and not isinstance(predictor, LinearPredictor | EnsemblePredictor):
        raise UnsupportedModelError(
            f"the {type(predictor).__name__} of this model to SQL",
            "SQL takes only linear models. Export it to ONNX, or fit a linear model",
        )
    match predictor:
        case LinearPredictor():
            raw = multiply_columns(tracer, columns, predictor.coef.T)
            tracer.require_finite(raw, "A number is missing, or too large to score")
        case KernelPredictor():
            raw = _convert_expansion(predictor.expansion, stack_columns(tracer, columns))
            tracer.require_finite(raw, "A number is too large to score")
        case ForestPredictor():
            raw = convert_forest(tracer, predictor, columns)
        case BoostedTreesPredictor():
            raw = convert_boosted_trees(tracer, predictor, columns)
        case GaussianProcessPredictor():
            raw = _convert_gaussian_process(
                predictor, convert_feature_map(tracer, predictor.embedding, columns)
            )
        case DerivedPredictor():
            return _convert_scores(
                tracer, predictor.final, convert_derived_features(tracer, predictor, columns)
            )
        case EnsemblePredictor():
            raw = _convert_ensemble(tracer, predictor, columns)
        case _:
            raise UnsupportedModelError(f"the predictor {type(predictor).__name__}")
    return convert_output(predictor.output, raw)


def _convert_expansion(expansion: KernelExpansion, features: Tensor) -> Tensor:
    settings = expansion.settings
    if expansion.parameters is None or expansion.support_vectors is None:
        raise UnsupportedModelError(
            "a precomputed or callable kernel", "only rbf, poly and laplacian are stored"
        )
    if not len(expansion.support):
        return features @ np.zeros((features.width, len(expansion.dual_coef)))
    gamma, scaling = expansion.parameters
    vectors = expansion.support_vectors
    reference = (
        (vectors if isinstance(vectors, np.ndarray) else vectors.toarray()) - scaling.center
    ) * scaling.factor
    rows = (features - scaling.center) * scaling.factor
    if settings.kernel == "poly":
        values = apply("Pow", gamma * (rows @ reference.T) + settings.coef0, settings.degree)
    elif settings.kernel == "laplacian":
        values = exp(-gamma * compute_manhattan_distances(rows, reference))
    else:
        norm_sums = (rows * rows).sum() + np.square(reference).sum(axis=1)
        distances = norm_sums + rows @ (-2 * reference.T)
        values = exp(-gamma * where(distances < _DISTANCE_TOLERANCE * norm_sums, 0.0, distances))
    return values @ expansion.dual_coef.T


def _convert_gaussian_process(predictor: GaussianProcessPredictor, points: Tensor) -> Tensor:
    centers = predictor.centers
    squares = points @ (-2 * centers.T) + (points * points).sum() + np.square(centers).sum(axis=1)
    distances = apply("Sqrt", abs(squares))
    return (exp(-distances) * (distances + 1.0)) @ predictor.coef + predictor.intercept


def _convert_ensemble(tracer: Tracer, predictor: EnsemblePredictor, columns: Sequence[Column]) -> Tensor:
    priors = predictor.training_priors
    ranks = predictor.output.ranks
    terms = []
    for member, weight in zip(predictor.members, predictor.weights, strict=True):
        scores = _convert_scores(tracer, member, columns)
        if predictor.ratio_offset:
            ratios = compute_softmax(scores).take(ranks) / np.where(priors > 0, priors, 1)
            terms.append(weight * log(ratios + predictor.ratio_offset))
        else:
            terms.append(weight * (scores.take(ranks) - np.log(priors)))
    return add_all(terms) + np.log(priors)


def _convert_calibrator(calibrator: ScoreTransform, scores: Tensor) -> Tensor:
    match calibrator:
        case TemperatureCalibrator():
            return calibrator.inverse_temperature * scores
        case SigmoidCalibrator():
            log_odds = concatenate(_compute_log_odds(scores))
            return compute_log_sigmoid(calibrator.slopes * log_odds + calibrator.intercepts)
        case IsotonicCalibrator():
            columns = zip(_compute_log_odds(scores), calibrator.knots, calibrator.values, strict=True)
            probabilities = concatenate([_interpolate_linearly(*column) for column in columns])
            return log(maximum(probabilities, MIN_PROBABILITY))
    raise UnsupportedModelError(f"the calibrator {type(calibrator).__name__}")


def _compute_log_odds(scores: Tensor) -> list[Tensor]:
    indices = np.arange(scores.width)
    return [
        scores.take([index]) - compute_log_sum_exp(scores.take(indices[indices != index]))
        for index in indices
    ]


def _interpolate_linearly(points: Tensor, knots: Array, values: Array) -> Tensor:
    """Return `np.interp(points, knots, values)`."""
    bounded = clip(points, knots[0], knots[-1])
    slopes = np.append(np.diff(values) / np.diff(knots), 0)
    intervals = maximum(count_true(bounded >= knots) - 1.0, 0.0)
    pieces = select_rows(intervals, np.column_stack([knots, values, slopes]))
    return pieces.take([1]) + pieces.take([2]) * (bounded - pieces.take([0]))
