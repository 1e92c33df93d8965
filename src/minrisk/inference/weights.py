"""What `sample_weight` means for standard errors."""

from typing import Literal, NamedTuple

import numpy as np

from minrisk.runtime.arrays import Array
from minrisk.solvers.blocks import Block, Blocks
from minrisk.targets.weights import are_integers

type WeightType = Literal["frequency", "sampling", "ambiguous"]


class AmbiguousWeightsError(ValueError, AttributeError):
    """Standard errors were requested under integer weights of no stated type.

    It is also an `AttributeError`, so that `hasattr(model, "standard_errors_")` is False.
    """

    def __str__(self) -> str:
        return (
            "sample_weight holds integers, which may be frequencies or sampling weights, and the standard "
            'errors depend on which. Refit with weight_type="frequency" if each row stands for that many '
            'identical observations, or with weight_type="sampling" if they are survey weights.'
        )


class Observations(NamedTuple):
    """What the weighted training rows represent."""

    total: float  # the sum of frequency weights, or the number of rows of positive sampling weight
    weight_type: WeightType


def describe_observations(blocks: Blocks, total_weight: float, weight_type: str | None) -> Observations:
    """Return the stated type of the weights, or else the only one that they allow.

    The weights of `blocks` sum to 1, and `total_weight` was their sum as the user gave them.
    """
    row_count, repeated_row_count, fractional_block_count = blocks.sum(_count_weights, total_weight)
    if weight_type == "sampling" or fractional_block_count:
        return Observations(float(row_count), "sampling")
    is_ambiguous = weight_type is None and repeated_row_count > 0
    return Observations(float(round(total_weight)), "ambiguous" if is_ambiguous else "frequency")


def validate_frequencies(weights: Array, parameter: str, alternative: str) -> None:
    """Raise unless `weights` are integers. `alternative` says how to pass sampling weights."""
    if not are_integers(weights):
        raise ValueError(
            f"{parameter} needs weights that are integers, each a number of identical observations. "
            f"For survey or inverse-probability weights, pass {alternative}."
        )


def _count_weights(block: Block, total_weight: float) -> Array:
    weights = block.weights * total_weight
    return np.array([np.count_nonzero(weights), np.count_nonzero(weights > 1.5), not are_integers(weights)])
