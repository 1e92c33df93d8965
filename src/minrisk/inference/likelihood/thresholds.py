"""Linear structures on the thresholds, with the parameters and names of R's `ordinal`."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from minrisk.runtime.arrays import Array, Label

THRESHOLD_STRUCTURES = ("flexible", "equidistant", "symmetric")


class ThresholdStructure(NamedTuple):
    names: list[str]
    basis: Array  # thresholds = basis @ parameters
    shift: Array  # the parameters that make every threshold 1


def build_threshold_structure(structure: str, labels: Sequence[Label]) -> ThresholdStructure:
    """Return the structure of the thresholds between `labels`."""
    count = len(labels) - 1
    if structure == "flexible":
        return ThresholdStructure(
            [f"{low}|{high}" for low, high in pairwise(labels)], np.eye(count), np.ones(count)
        )
    if count < 2:
        raise ValueError(f"threshold={structure!r} needs at least three levels, but the response has two.")
    if structure == "equidistant":
        return ThresholdStructure(
            ["threshold.1", "spacing"], np.vander(range(count), 2, True) * 1.0, np.eye(2)[0]
        )
    offsets = np.arange(count) - (count - 1) / 2
    distances = np.arange(1, (count + 1) // 2)
    spacings = np.sign(offsets)[:, None] * (np.abs(offsets).astype(int)[:, None] == distances)
    centers = (
        {"central": np.ones(count)} if count % 2 else {"central.1": offsets < 0, "central.2": offsets > 0}
    )
    names = [*centers, *(f"spacing.{distance}" for distance in distances)]
    shift = np.append(np.ones(len(centers)), np.zeros(len(distances)))
    return ThresholdStructure(names, np.column_stack([*centers.values(), spacings]), shift)
