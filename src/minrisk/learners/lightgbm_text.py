"""Parses LightGBM's text format, which a booster exports and version 1 model files contain."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import DTypeLike

from minrisk.predictors.trees import SUBSET_CODE_COUNT, BoostedTreeArrays
from minrisk.runtime.arrays import Array

# Splits on a number in which zero is not a missing value. The other bits only route NaN, which X never holds.
NUMERIC_DECISION_TYPES = (0, 2, 8, 10)
CATEGORICAL_DECISION_TYPES = (1, 9)

type _Section = dict[str, str]


def parse_lightgbm_text(text: str, feature_count: int, output_count: int) -> BoostedTreeArrays:
    """Return the trees of a model with `feature_count` inputs and `output_count` trees in each round.

    A malformed or unsupported model raises `ValueError`.
    """
    body, terminator, _ = text.partition("\nend of trees\n")
    header, *trees = map(_parse_section, re.split(r"\nTree=[0-9]+\n", body))
    if not terminator:
        raise ValueError("the trees are truncated")
    expected_header = {"num_tree_per_iteration": str(output_count), "max_feature_idx": str(feature_count - 1)}
    if not expected_header.items() <= header.items():
        raise ValueError(f"the trees do not have {feature_count} features and {output_count} outputs")
    if any(tree.get("is_linear", "0") != "0" for tree in trees):
        raise ValueError("a tree has linear leaves")

    leaf_counts = _parse_field(trees, "num_leaves", np.int32, [1] * len(trees))
    split_counts = (leaf_counts - 1).tolist()
    decision_types = _parse_field(trees, "decision_type", np.int32, split_counts)
    is_categorical = np.isin(decision_types, CATEGORICAL_DECISION_TYPES)
    if not (is_categorical | np.isin(decision_types, NUMERIC_DECISION_TYPES)).all():
        raise ValueError("a tree has an unsupported decision_type")
    subsets = np.zeros(len(decision_types), np.int64)
    subset_counts = _parse_field(trees, "num_cat", np.int32, [1] * len(trees))
    if subset_counts.sum() != is_categorical.sum():
        raise ValueError("a tree's num_cat does not match its splits")
    # A tree lists the subsets in the order of their splits.
    subsets[is_categorical] = [
        subset for index in np.flatnonzero(subset_counts) for subset in _parse_subsets(trees[index])
    ]
    children = [_parse_field(trees, name, np.int32, split_counts) for name in ("left_child", "right_child")]
    return BoostedTreeArrays(
        output_count=output_count,
        leaf_counts=leaf_counts,
        children=np.column_stack(children),
        features=_parse_field(trees, "split_feature", np.int32, split_counts),
        thresholds=_parse_field(trees, "threshold", np.float64, split_counts),
        leaf_values=_parse_field(trees, "leaf_value", np.float64, leaf_counts.tolist()),
        subsets=subsets if is_categorical.any() else None,
    )


def _parse_section(section: str) -> _Section:
    return dict(line.partition("=")[::2] for line in section.split("\n"))


def _parse_subsets(tree: _Section) -> list[int]:
    """Return the bit set of each categorical split, which LightGBM stores as 32-bit words."""
    boundaries = _parse_field([tree], "cat_boundaries", np.int32, [int(tree["num_cat"]) + 1]).tolist()
    words = _parse_field([tree], "cat_threshold", "<u4", boundaries[-1:])
    subsets = [int.from_bytes(words[start:end].tobytes(), "little") for start, end in pairwise(boundaries)]
    if not all(0 < subset < 2**SUBSET_CODE_COUNT for subset in subsets):
        raise ValueError(f"a tree splits a category of over {SUBSET_CODE_COUNT} levels")
    return subsets


def _parse_field(trees: Sequence[_Section], name: str, dtype: DTypeLike, expected_counts: list[int]) -> Array:
    """Return the concatenated values of the field `name` of all the trees."""
    tokens = [tree.get(name, "").split() for tree in trees]
    if list(map(len, tokens)) != expected_counts:
        raise ValueError(f"a tree's {name} has the wrong number of values")
    try:
        return np.array([token for tree_tokens in tokens for token in tree_tokens], dtype=dtype)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"a tree's {name} is malformed") from error
