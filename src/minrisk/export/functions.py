"""Special functions of tensors, in double precision.

ONNX Runtime has the error function and the arc tangent in single precision only, and SQLite has no error
function, so both are Chebyshev interpolants, whose error is below 1e-13.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import erfcx

from minrisk.export.tensor import (
    Operand,
    Tensor,
    concatenate,
    convert_to_indicator,
    convert_to_tensor,
    exp,
    log,
    maximum,
    minimum,
    where,
)
from minrisk.runtime.arrays import Array

_INTERPOLATION_DEGREE = 24
# Every link's distribution function is 0 or 1 to within rounding beyond this, and its square is finite.
_MAX_MARGIN = 1e20
_MAX_LOG_HAZARD = 300.0
# Below this, a series replaces log(1 - exp(-hazard)), which would lose its digits.
_MIN_LOG_HAZARD = -11.0


def compute_softmax(scores: Tensor) -> Tensor:
    weights = exp(scores - scores.max())
    return weights / weights.sum()


def compute_log_sum_exp(scores: Tensor) -> Tensor:
    """Return log(sum(exp(scores))) for rows that have a finite maximum."""
    largest = scores.max()
    return largest + log(exp(scores - largest).sum())


def compute_log_sigmoid(values: Tensor) -> Tensor:
    return minimum(values, 0.0) - log(1.0 + exp(-abs(values)))


def evaluate_polynomial(coefficients: Sequence[Operand], values: Tensor) -> Tensor:
    """Return the polynomial with `coefficients`, of which the first is the constant term."""
    result = convert_to_tensor(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        result = result * values + coefficient
    return result


def count_true(mask: Tensor) -> Tensor:
    return convert_to_indicator(mask).sum()


def compute_level_log_probabilities(link: str, margins: Tensor, group_count: int = 1) -> Tensor:
    """Return the log probability of each level, where P(level <= k) = F(margins[k]).

    `margins` may hold `group_count` such sets side by side, and the result then does too.
    """
    bounded = minimum(maximum(margins, -_MAX_MARGIN), _MAX_MARGIN)
    log_cdf, log_survival = _TAIL_FUNCTIONS[link](bounded)
    indices = np.arange(margins.width).reshape(group_count, -1)
    lower = np.pad(indices, ((0, 0), (1, 0)), constant_values=margins.width).ravel()
    upper = np.pad(indices, ((0, 0), (0, 1)), constant_values=margins.width + 1).ravel()
    log_cdf = concatenate([log_cdf, np.array([-np.inf, 0.0])])
    log_survival = concatenate([log_survival, np.array([0.0, -np.inf])])
    # The difference is taken in the smaller tail, where it has full relative precision.
    upper_cdf = log_cdf.take(upper)
    lower_survival = log_survival.take(lower)
    is_left_tail = upper_cdf < lower_survival
    larger = where(is_left_tail, upper_cdf, lower_survival)
    smaller = where(is_left_tail, log_cdf.take(lower), log_survival.take(upper))
    return larger + log(1.0 - exp(minimum(smaller - larger, 0.0)))


def _interpolate(function: Callable[[Array], Array], values: Tensor) -> Tensor:
    """Return `function` of `values` between 0 and 1."""
    points = chebyshev.chebpts1(_INTERPOLATION_DEGREE + 1)
    series = chebyshev.chebfit(points, function((points + 1) / 2), _INTERPOLATION_DEGREE)
    return evaluate_polynomial(chebyshev.cheb2poly(series).tolist(), 2.0 * values - 1.0)


def _split_symmetric_tails(margins: Tensor, log_tail: Tensor) -> tuple[Tensor, Tensor]:
    """Return log F and log(1 - F) of a symmetric distribution, from `log_tail` = log F(-|margins|)."""
    log_complement = log(1.0 - exp(log_tail))
    is_negative = margins < 0.0
    return where(is_negative, log_tail, log_complement), where(is_negative, log_complement, log_tail)


def _compute_logit_tails(margins: Tensor) -> tuple[Tensor, Tensor]:
    log_cdf = compute_log_sigmoid(margins)
    return log_cdf, log_cdf - margins


def _compute_probit_tails(margins: Tensor) -> tuple[Tensor, Tensor]:
    # With x = |margin| / sqrt(2) and t = 2 / (2 + x), erfcx(x) / t is smooth in t on [0, 1].
    reciprocal = 2.0 / (2.0 + abs(margins) / np.sqrt(2))
    ratio = _interpolate(lambda points: erfcx(2 / points - 2) / points, reciprocal)
    return _split_symmetric_tails(margins, log(0.5 * reciprocal * ratio) - 0.5 * margins * margins)


def _compute_cauchit_tails(margins: Tensor) -> tuple[Tensor, Tensor]:
    magnitude = abs(margins)
    tangent = minimum(magnitude, 1.0 / maximum(magnitude, 1.0))
    angle = tangent * _interpolate(
        lambda points: np.arctan(np.sqrt(points)) / np.sqrt(points), tangent * tangent
    )
    return _split_symmetric_tails(margins, log(where(magnitude > 1.0, angle, np.pi / 2 - angle) / np.pi))


def _compute_cloglog_tails(margins: Tensor) -> tuple[Tensor, Tensor]:
    hazard = exp(minimum(margins, _MAX_LOG_HAZARD))
    return where(margins < _MIN_LOG_HAZARD, margins - 0.5 * hazard, log(1.0 - exp(-hazard))), -hazard


def _compute_loglog_tails(margins: Tensor) -> tuple[Tensor, Tensor]:
    log_survival, log_cdf = _compute_cloglog_tails(-margins)
    return log_cdf, log_survival


# Each returns log F and log(1 - F).
_TAIL_FUNCTIONS: dict[str, Callable[[Tensor], tuple[Tensor, Tensor]]] = {
    "logit": _compute_logit_tails,
    "probit": _compute_probit_tails,
    "cauchit": _compute_cauchit_tails,
    "cloglog": _compute_cloglog_tails,
    "loglog": _compute_loglog_tails,
}
