"""The distributions F of the cumulative link model, and -log(F(upper) - F(lower)) in log space."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy import special

from minrisk.losses.smooth import MAX_EXPONENT
from minrisk.runtime.arrays import Array
from minrisk.runtime.jit import jit_without_refcount

# A finite substitute for an infinite threshold. It gives zeros where infinity would give NaN.
OPEN_END = 1e30


class Interval(NamedTuple):
    """The loss `-log P` of each row, where `P = F(upper) - F(lower)`, and its derivatives.

    The ratios are `F'(lower) / P` and `F'(upper) / P`. With respect to (lower, upper), the gradient is
    `(lower_ratio, -upper_ratio)`. With `c = lower_ratio * upper_ratio`, the Hessian is
    `[[lower_curvature + c, -c], [-c, upper_curvature + c]]`.
    """

    loss: Array
    lower_ratio: Array
    upper_ratio: Array
    lower_curvature: Array
    upper_curvature: Array


class Link(ABC):
    """The distribution F of the latent error."""

    @abstractmethod
    def evaluate_interval(self, bounds: Array, codes: Array, scores: Array) -> Interval:
        """Return the loss of the intervals `(lower, upper) = bounds[:, codes] - scores`."""

    def compute_log_probabilities(self, edges: Array, scores: Array) -> Array:
        """Return log P for each interval between the increasing `edges`: (n_intervals, n_scores)."""
        interval_count = len(edges) - 1
        codes = np.arange(interval_count).repeat(len(scores))
        rows = self.evaluate_interval(
            np.array([edges[:-1], edges[1:]]), codes, np.tile(scores, interval_count)
        )
        return -rows.loss.reshape(interval_count, -1)

    @abstractmethod
    def cdf(self, values: Array) -> Array:
        """Return F."""

    @abstractmethod
    def quantile(self, probabilities: Array) -> Array:
        """Return the inverse of F."""

    @abstractmethod
    def compute_density(self, values: Array) -> tuple[Array, Array]:
        """Return the first and second derivatives of F."""

    @abstractmethod
    def differentiate_log_density(self, values: Array) -> tuple[Array, Array]:
        """Return the first and second derivatives of log F'. They are finite at `OPEN_END`."""


class Logit(Link):
    """The logistic distribution."""

    def evaluate_interval(self, bounds: Array, codes: Array, scores: Array) -> Interval:
        # F(upper) - F(lower) = (1 - F(lower)) F(upper) (1 - exp(-width))
        widths = np.minimum(bounds[1] - bounds[0], MAX_EXPONENT)
        table = np.column_stack([*bounds, _log1mexp(widths), 1 / np.expm1(widths)])
        scores = np.require(scores, np.float64, ["C", "W"])
        buffer = np.empty((6, len(scores)))
        # The exponentials and logarithms are left to NumPy, which vectorizes them.
        _fill_logit_exponents(table, codes.astype(np.intp, copy=False), scores, buffer)
        np.exp(buffer[1:3], out=buffer[1:3])
        _fill_logit_derivatives(buffer)
        buffer[0] += np.log(buffer[5], out=buffer[5])
        return Interval(*buffer[:5])

    def compute_log_probabilities(self, edges: Array, scores: Array) -> Array:
        # The product in `evaluate_interval`, in NumPy alone. Adjacent intervals share one logarithm.
        shifted = edges[:, None] - scores
        remainders = np.log1p(np.exp(-np.minimum(np.abs(shifted), MAX_EXPONENT)))
        losses = np.maximum(shifted[:-1], 0) - np.minimum(shifted[1:], 0) + remainders[:-1] + remainders[1:]
        return _log1mexp(edges[1:] - edges[:-1])[:, None] - losses

    def cdf(self, values: Array) -> Array:
        return special.expit(values)

    def quantile(self, probabilities: Array) -> Array:
        return special.logit(probabilities)

    def compute_density(self, values: Array) -> tuple[Array, Array]:
        density = special.expit(values) * special.expit(-values)
        return density, -np.tanh(values / 2) * density

    def differentiate_log_density(self, values: Array) -> tuple[Array, Array]:
        return -np.tanh(values / 2), -2 * special.expit(values) * special.expit(-values)


class Probit(Link):
    """The standard normal distribution."""

    def evaluate_interval(self, bounds: Array, codes: Array, scores: Array) -> Interval:
        lower, upper = bounds.take(codes, axis=1) - scores
        is_mirrored = lower + upper > 0  # F has full relative precision only in the left tail.
        log_cdf = special.log_ndtr(np.where(is_mirrored, -lower, upper))
        log_difference = log_cdf - special.log_ndtr(np.where(is_mirrored, -upper, lower))
        # Far in the tail, rounding can cancel the width. The concavity of log F gives a lower bound.
        min_slope = np.maximum(np.maximum(lower, -upper), 1e-9)
        log_difference = np.maximum(log_difference, np.minimum(bounds[1] - bounds[0], 1)[codes] * min_slope)
        loss = -log_cdf - _log1mexp(log_difference)
        log_scale = loss - np.log(2 * np.pi) / 2
        lower_ratio = _exp(log_scale - lower * lower / 2)
        upper_ratio = _exp(log_scale - upper * upper / 2)
        lower_curvature = lower_ratio * (lower_ratio - upper_ratio - lower)
        upper_curvature = upper_ratio * (upper_ratio - lower_ratio + upper)
        return Interval(loss, lower_ratio, upper_ratio, lower_curvature, upper_curvature)

    def cdf(self, values: Array) -> Array:
        return special.ndtr(values)

    def quantile(self, probabilities: Array) -> Array:
        return special.ndtri(probabilities)

    def compute_density(self, values: Array) -> tuple[Array, Array]:
        density = _exp(-values * values / 2) / np.sqrt(2 * np.pi)
        return density, -values * density

    def differentiate_log_density(self, values: Array) -> tuple[Array, Array]:
        return -values, np.full(np.shape(values), -1.0)


class ComplementaryLogLog(Link):
    """The minimum extreme value distribution, F(x) = 1 - exp(-exp(x))."""

    def evaluate_interval(self, bounds: Array, codes: Array, scores: Array) -> Interval:
        # With the cumulative hazard H = exp, F(upper) - F(lower) = exp(-H(lower)) (1 - exp(-increment)).
        lower, upper = bounds.take(codes, axis=1) - scores
        lower_hazard = _exp(lower)
        log_increment = upper + _log1mexp(bounds[1] - bounds[0])[codes]
        increment = np.exp(np.clip(log_increment, -MAX_EXPONENT, MAX_EXPONENT))
        log_conditional = np.where(log_increment < -40, log_increment, _log1mexp(increment))
        lower_excess = _exp(lower - increment - log_conditional)
        lower_ratio = lower_hazard + lower_excess
        upper_ratio = _exp(upper - increment - log_conditional)
        lower_curvature = lower_ratio * (1 + lower_excess - upper_ratio)
        upper_curvature = upper_ratio * (upper_ratio - lower_ratio - 1 + _exp(upper))
        loss = lower_hazard - log_conditional
        return Interval(loss, lower_ratio, upper_ratio, lower_curvature, upper_curvature)

    def cdf(self, values: Array) -> Array:
        return -np.expm1(-_exp(values))

    def quantile(self, probabilities: Array) -> Array:
        return np.log(-np.log1p(-probabilities))

    def compute_density(self, values: Array) -> tuple[Array, Array]:
        density = _exp(values - _exp(values))
        return density, (1 - _exp(values)) * density

    def differentiate_log_density(self, values: Array) -> tuple[Array, Array]:
        hazard = _exp(values)
        return 1 - hazard, -hazard


class LogLog(Link):
    """The maximum extreme value distribution, F(x) = exp(-exp(-x)): the mirror of `ComplementaryLogLog`."""

    _mirror = ComplementaryLogLog()

    def evaluate_interval(self, bounds: Array, codes: Array, scores: Array) -> Interval:
        rows = self._mirror.evaluate_interval(-bounds[::-1], codes, -scores)
        return Interval(
            rows.loss, rows.upper_ratio, rows.lower_ratio, rows.upper_curvature, rows.lower_curvature
        )

    def cdf(self, values: Array) -> Array:
        return _exp(-_exp(-values))

    def quantile(self, probabilities: Array) -> Array:
        return -np.log(-np.log(probabilities))

    def compute_density(self, values: Array) -> tuple[Array, Array]:
        density, derivative = self._mirror.compute_density(-values)
        return density, -derivative

    def differentiate_log_density(self, values: Array) -> tuple[Array, Array]:
        first, second = self._mirror.differentiate_log_density(-values)
        return -first, second


class Cauchit(Link):
    """The Cauchy distribution. It is not log-concave, so the curvatures can be negative."""

    def evaluate_interval(self, bounds: Array, codes: Array, scores: Array) -> Interval:
        lower, upper = bounds.take(codes, axis=1) - scores
        # The identity for arctan(upper) - arctan(lower) avoids cancellation in the tails.
        angle = np.arctan2((bounds[1] - bounds[0])[codes], 1 + lower * upper)
        lower_ratio = 1 / ((1 + lower * lower) * angle)
        upper_ratio = 1 / ((1 + upper * upper) * angle)
        lower_curvature = lower_ratio * (lower_ratio - upper_ratio - 2 * lower / (1 + lower * lower))
        upper_curvature = upper_ratio * (upper_ratio - lower_ratio + 2 * upper / (1 + upper * upper))
        return Interval(-np.log(angle / np.pi), lower_ratio, upper_ratio, lower_curvature, upper_curvature)

    def cdf(self, values: Array) -> Array:
        return np.arctan2(1, -values) / np.pi

    def quantile(self, probabilities: Array) -> Array:
        return np.tan(np.pi * (probabilities - 0.5))

    def compute_density(self, values: Array) -> tuple[Array, Array]:
        density = 1 / (np.pi * (1 + values * values))
        return density, self.differentiate_log_density(values)[0] * density

    def differentiate_log_density(self, values: Array) -> tuple[Array, Array]:
        reciprocal = 1 / (1 + values * values)
        return -2 * values * reciprocal, 2 * reciprocal * (1 - 2 * reciprocal)


# The links of the certified models. Each loss is convex and has the minorants that `CumulativeLink` uses.
LINKS: dict[str, Link] = {"logit": Logit(), "probit": Probit(), "cloglog": ComplementaryLogLog()}
ALL_LINKS: dict[str, Link] = LINKS | {"loglog": LogLog(), "cauchit": Cauchit()}


def _exp(values: Array) -> Array:
    """Return exp(values), saturated above MAX_EXPONENT and exactly 0 below -MAX_EXPONENT."""
    return np.exp(np.clip(values, -MAX_EXPONENT, MAX_EXPONENT)) * (values > -MAX_EXPONENT)


def _log1mexp(values: Array) -> Array:
    """Return log(1 - exp(-values))."""
    return np.log(-np.expm1(-np.minimum(values, MAX_EXPONENT)))


@jit_without_refcount
def _fill_logit_exponents(table: Array, codes: Array, scores: Array, buffer: Array) -> None:
    """Fill in the terms of log(1 + exp(t)) = max(t, 0) + log(1 + exp(-|t|)), for t = lower and -upper.

    The rows of `buffer` become the loss without its logarithm, both -|t|, both t, and 1 / expm1(width).
    """
    for row in range(len(scores)):
        code = np.uint64(codes[row])
        lower = table[code, 0] - scores[row]
        negated_upper = scores[row] - table[code, 1]
        buffer[0, row] = max(lower, 0.0) + max(negated_upper, 0.0) - table[code, 2]
        buffer[1, row] = max(-abs(lower), -MAX_EXPONENT)
        buffer[2, row] = max(-abs(negated_upper), -MAX_EXPONENT)
        buffer[3, row] = lower
        buffer[4, row] = negated_upper
        buffer[5, row] = table[code, 3]


@jit_without_refcount
def _fill_logit_derivatives(buffer: Array) -> None:
    """Overwrite rows 1 to 4 with the derivatives of `Interval`, and row 5 with the logarithm's argument."""
    lower_ratio, upper_ratio = buffer[1], buffer[2]
    lower_curvature, upper_curvature = buffer[3], buffer[4]
    product = buffer[5]
    for row in range(len(product)):
        lower_exp, upper_exp = lower_ratio[row], upper_ratio[row]
        width_term = product[row]
        product[row] = (1 + lower_exp) * (1 + upper_exp)
        lower_sigmoid = (1 + upper_exp) / product[row]
        upper_sigmoid = (1 + lower_exp) / product[row]
        lower_ratio[row] = width_term + lower_sigmoid * (1.0 if lower_curvature[row] > 0 else lower_exp)
        upper_ratio[row] = width_term + upper_sigmoid * (1.0 if upper_curvature[row] > 0 else upper_exp)
        lower_curvature[row] = lower_exp * lower_sigmoid * lower_sigmoid
        upper_curvature[row] = upper_exp * upper_sigmoid * upper_sigmoid
