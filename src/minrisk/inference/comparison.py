"""The likelihood-ratio test of nested models."""

from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from scipy import special

from minrisk.runtime.arrays import Array, Label
from minrisk.runtime.messages import format_values


class LikelihoodRatio(NamedTuple):
    """The result of `likelihood_ratio`.

    Parameters
    ----------
    statistic : float
        Twice the difference of the log-likelihoods.
    df : int
        The difference of the numbers of parameters.
    p_value : float
        The upper tail of the chi-squared distribution.

    Examples
    --------
    >>> from minrisk.inference import LikelihoodRatio
    >>> LikelihoodRatio(3.84, 1, 0.05).df
    1
    """

    statistic: float
    df: int
    p_value: float


class MaximizedLikelihood(NamedTuple):
    """What the test needs of a fitted model."""

    family: str  # the estimator and its link
    log_likelihood: float
    parameter_count: int
    outcomes: list[Label]
    label_weights: Array
    columns: list[str] | None  # None if they have no names


@runtime_checkable
class LikelihoodModel(Protocol):
    def get_maximized_likelihood(self) -> MaximizedLikelihood:
        """Raise if the likelihood has no maximum, or the observations are not independent."""


def likelihood_ratio(first: LikelihoodModel, second: LikelihoodModel) -> LikelihoodRatio:
    """Test whether the larger of two nested models fits better than chance would explain.

    Parameters
    ----------
    first, second : estimator
        Unpenalized models of one class and link, fitted to the same rows, in either order. The smaller one's
        columns must be among, or combinations of, the larger one's.

    Returns
    -------
    LikelihoodRatio
        The statistic, its degrees of freedom and its p-value.

    Examples
    --------
    >>> import numpy as np
    >>> from minrisk import OrdinalLogistic
    >>> from minrisk.inference import likelihood_ratio
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 2))
    >>> y = np.digitize(X.sum(axis=1) + rng.logistic(size=200), [-1, 1])
    >>> smaller = OrdinalLogistic(alpha=0).fit(X[:, :1], y)
    >>> result = likelihood_ratio(smaller, OrdinalLogistic(alpha=0).fit(X, y))
    >>> result.df, result.p_value < 0.001
    (1, True)
    """
    for model in (first, second):
        if not isinstance(model, LikelihoodModel):
            raise ValueError(
                f"{type(model).__name__} has no likelihood-ratio test. It needs OrdinalLogistic, "
                "MultinomialLogistic, CumulativeLinkModel or MultinomialModel."
            )
    fits = [first.get_maximized_likelihood(), second.get_maximized_likelihood()]
    smaller, larger = sorted(fits, key=lambda fit: fit.parameter_count)
    _validate_nested(smaller, larger)
    statistic = max(2 * (larger.log_likelihood - smaller.log_likelihood), 0.0)
    df = larger.parameter_count - smaller.parameter_count
    return LikelihoodRatio(statistic, df, float(special.chdtrc(df, statistic)))


def _validate_nested(smaller: MaximizedLikelihood, larger: MaximizedLikelihood) -> None:
    if smaller.family != larger.family:
        raise ValueError(
            f"Nested models have one class and one link, but these are {smaller.family!r} and "
            f"{larger.family!r}. Compare them by aic_."
        )
    have_same_labels = (
        smaller.outcomes == larger.outcomes
        and smaller.label_weights.shape == larger.label_weights.shape
        and np.allclose(smaller.label_weights, larger.label_weights, rtol=0, atol=0.1)
    )
    if not have_same_labels:
        raise ValueError(
            "The models must be fitted to the same rows, but their labels differ "
            f"({smaller.label_weights.sum():,.0f} and {larger.label_weights.sum():,.0f} observations). "
            "Were rows with missing values dropped from one?"
        )
    if smaller.columns is not None and larger.columns is not None:
        extra = [name for name in smaller.columns if name not in larger.columns]
        if extra:
            raise ValueError(
                f"The models are not nested: only the smaller has {format_values(extra)}. "
                "Compare them by aic_."
            )
    if smaller.parameter_count == larger.parameter_count:
        raise ValueError(
            "The models are not nested: they have equally many parameters. Compare them by aic_."
        )
    if larger.log_likelihood < smaller.log_likelihood * (1 + 5e-8):
        raise ValueError(
            "The models are not nested: the one with more parameters fits worse. Compare them by aic_."
        )
