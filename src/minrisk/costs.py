"""Cost functions of a true and a predicted position. Any such function can be a model's `cost`."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from minrisk.runtime.arrays import Array
from minrisk.runtime.docstrings import substitute_docstring

__all__ = ["Asymmetric", "absolute", "asymmetric", "squared", "zero_one"]

_document_positions = substitute_docstring(
    signature="""
Parameters
----------
true : float or ndarray
    The position of the true level.
predicted : float or ndarray
    The position of the predicted level. Arrays are broadcast.

Returns
-------
float or ndarray
    The cost of each pair.
"""
)


@_document_positions
def absolute[T: (float, Array)](true: T, predicted: T) -> T:
    """Return the distance between two positions.

    $signature

    Examples
    --------
    >>> from minrisk import costs
    >>> float(costs.absolute(4, 1))
    3.0
    """
    return cast(T, np.abs(np.subtract(predicted, true)))


@_document_positions
def squared[T: (float, Array)](true: T, predicted: T) -> T:
    """Return the squared distance between two positions.

    $signature

    Examples
    --------
    >>> from minrisk import costs
    >>> float(costs.squared(4, 1))
    9.0
    """
    return cast(T, np.subtract(predicted, true) ** 2)


@_document_positions
def zero_one[T: (float, Array)](true: T, predicted: T) -> T:
    """Return 1 if two positions differ, and 0 otherwise.

    Like any cost function, it requires ordered labels. The name `cost="zero_one"` does not.

    $signature

    Examples
    --------
    >>> from minrisk import costs
    >>> float(costs.zero_one(4, 1))
    1.0
    """
    return cast(T, np.not_equal(true, predicted).astype(np.float64))


@dataclass(frozen=True)
class Asymmetric:
    """The cost function that `asymmetric` returns. Unlike a closure, it can be stored in a model file.

    Parameters
    ----------
    over : float
        The cost of each unit by which a prediction is too high.
    under : float
        The cost of each unit by which a prediction is too low.

    Examples
    --------
    >>> from minrisk import costs
    >>> costs.Asymmetric(over=3, under=1)(true=2, predicted=4)
    6
    """

    over: float
    under: float

    def __post_init__(self) -> None:
        if not (0 <= self.over < np.inf and 0 <= self.under < np.inf):
            raise ValueError(
                f"over and under must be finite and not negative, but are {self.over} and {self.under}."
            )

    def __call__[T: (float, Array)](self, true: T, predicted: T) -> T:
        # Plain operators are fast on floats, for which this is called once for each pair of levels.
        error = predicted - true
        return abs(error) * (self.over * (error > 0) + self.under * (error < 0))


def asymmetric(over: float = 1.0, under: float = 1.0) -> Asymmetric:
    """Return a cost that is linear in the error, with a different slope in each direction.

    Parameters
    ----------
    over : float, default=1.0
        The cost of each unit by which a prediction is too high.
    under : float, default=1.0
        The cost of each unit by which a prediction is too low.

    Returns
    -------
    Asymmetric
        A function of `(true, predicted)`, to pass as `cost`.

    Examples
    --------
    >>> from minrisk import costs
    >>> cost = costs.asymmetric(over=1, under=3)
    >>> cost(2, 4), cost(4, 2)
    (2, 6)
    """
    return Asymmetric(over, under)
