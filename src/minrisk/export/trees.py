"""The converters of forests and boosted trees, which compare and sum in double precision."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import batched

import numpy as np

from minrisk.export.columns import Column, split_tensor, stack_columns
from minrisk.export.program import Tracer
from minrisk.export.tensor import Tensor, add_all, clip, log, select_rows
from minrisk.predictors.trees import (
    SUBSET_CODE_COUNT,
    BoostedTreeArrays,
    BoostedTreesPredictor,
    ForestPredictor,
    Tree,
)
from minrisk.runtime.arrays import Array

# The class proportions in the leaves of this many trees are in memory at a time.
_TREES_PER_GROUP = 16


@dataclass(frozen=True, eq=False)
class SplitTree:
    """A tree with at least one split, which adds a leaf's value to `output`.

    Split 0 is the root. A child c >= 0 is a split, and c < 0 is the leaf `~c`. A value up to the threshold
    goes to the first child.
    """

    children: Array
    features: Array
    thresholds: Array
    leaf_values: Array
    output: int


@dataclass(frozen=True, eq=False, repr=False)
class TreeSum(Tensor):
    """The sums of the `trees` of each output. With `leaf_table`, the sum of the rows that those index."""

    trees: Sequence[SplitTree]
    leaf_table: Array | None = None


def convert_boosted_trees(
    tracer: Tracer, predictor: BoostedTreesPredictor, columns: Sequence[Column]
) -> Tensor:
    arrays, split_columns = _replace_subset_splits(tracer, predictor.trees, columns)
    trees = []
    first_leaf = 0
    for index, leaf_count in enumerate(arrays.leaf_counts.tolist()):
        splits = slice(first_leaf - index, first_leaf - index + leaf_count - 1)
        values = arrays.leaf_values[first_leaf : first_leaf + leaf_count]
        output = index % arrays.output_count
        trees.append(
            _make_tree(
                arrays.children[splits], arrays.features[splits], arrays.thresholds[splits], values, output
            )
        )
        first_leaf += leaf_count
    features, trees = _select_features(tracer, split_columns, trees or [_make_constant_tree(0.0, 0)])
    sums = TreeSum("TreeSum", (features,), arrays.output_count, trees)
    if predictor.initial_coef is None:
        return sums
    slope, intercept = predictor.initial_coef
    return sums + (slope * stack_columns(tracer, columns[-1:]) + intercept)


def convert_forest(tracer: Tracer, predictor: ForestPredictor, columns: Sequence[Column]) -> Tensor:
    """A leaf of the ONNX operator has one value, so that value is an index into a table of proportions."""
    pruned = [_prune_tree(tree, predictor.min_split) for tree in predictor.trees]
    features, pruned = _select_features(tracer, columns, pruned)
    sums: list[Tensor] = []
    for group in batched(zip(pruned, predictor.trees, strict=True), _TREES_PER_GROUP, strict=False):
        proportions = [original.shares[tree.leaf_values].toarray() for tree, original in group]
        table, row_indices = np.unique(np.concatenate(proportions), axis=0, return_inverse=True)
        leaf_rows = np.split(row_indices, np.cumsum(list(map(len, proportions)))[:-1])
        trees = [
            replace(tree, leaf_values=leaf_rows[index], output=index) for index, (tree, _) in enumerate(group)
        ]
        sums.append(TreeSum("TreeSum", (features,), table.shape[1], trees, table.astype(np.float64)))
    votes = add_all(sums) + predictor.training_priors
    return log(votes / votes.sum())


def _replace_subset_splits(
    tracer: Tracer, arrays: BoostedTreeArrays, columns: Sequence[Column]
) -> tuple[BoostedTreeArrays, list[Column]]:
    """Return trees that compare only with thresholds, and their columns, with an indicator of each subset."""
    extended = list(columns)
    if arrays.subsets is None:
        return arrays, extended
    features = arrays.features.copy()
    is_subset = arrays.subsets != 0
    for feature in np.unique(features[is_subset]):
        splits = np.flatnonzero(is_subset & (arrays.features == feature))
        subsets, indices = np.unique(arrays.subsets[splits], return_inverse=True)
        features[splits] = len(extended) + indices
        is_outside = 1.0 - ((subsets >> np.arange(SUBSET_CODE_COUNT + 1)[:, None]) & 1)
        codes = clip(stack_columns(tracer, [columns[feature]]), 0.0, SUBSET_CODE_COUNT)
        extended += split_tensor(select_rows(codes, is_outside))
    thresholds = np.where(is_subset, 0.5, arrays.thresholds)
    return replace(arrays, features=features, thresholds=thresholds, subsets=None), extended


def _make_tree(
    children: Array, features: Array, thresholds: Array, leaf_values: Array, output: int
) -> SplitTree:
    if len(children):
        return SplitTree(children, features, thresholds, leaf_values, output)
    return _make_constant_tree(leaf_values[0], output)


def _make_constant_tree(value: float, output: int) -> SplitTree:
    return SplitTree(np.array([[~0, ~1]]), np.zeros(1, np.intp), np.zeros(1), np.full(2, value), output)


def _prune_tree(tree: Tree, min_split: int) -> SplitTree:
    """Return the part of `tree` that a row can reach. Each leaf's value is its index in `tree`."""
    can_split = (tree.children[:, 0] >= 0) & (tree.sizes >= min_split)
    is_reached = np.zeros(len(can_split), bool)
    level = np.zeros(1, np.intp)
    while len(level):
        is_reached[level] = True
        level = np.unique(tree.children[level[can_split[level]]])
    is_split = is_reached & can_split
    is_leaf = is_reached & ~can_split
    new_indices = np.where(is_split, np.cumsum(is_split) - 1, ~(np.cumsum(is_leaf) - 1))
    thresholds = _widen_thresholds(tree.thresholds[is_split])
    return _make_tree(
        new_indices[tree.children[is_split]], tree.columns[is_split], thresholds, np.flatnonzero(is_leaf), 0
    )


def _widen_thresholds(thresholds: Array) -> Array:
    """Return the largest doubles that round to at most `thresholds` in float32, which a forest reads."""
    nearest = thresholds.astype(np.float32)
    below = np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
    midpoints = (below.astype(np.float64) + np.nextafter(below, np.float32(np.inf))) / 2
    return np.where(midpoints.astype(np.float32) == below, midpoints, np.nextafter(midpoints, -np.inf))


def _select_features(
    tracer: Tracer, columns: Sequence[Column], trees: list[SplitTree]
) -> tuple[Tensor, list[SplitTree]]:
    """Return only the columns that `trees` read, and the trees with indices into those."""
    used = np.unique(np.concatenate([tree.features for tree in trees]))
    renumbered = [replace(tree, features=np.searchsorted(used, tree.features)) for tree in trees]
    return stack_columns(tracer, [columns[index] for index in used]), renumbered
