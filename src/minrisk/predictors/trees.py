"""The predictors of random forests and of boosted trees. They need neither scikit-learn nor LightGBM.

The compiled traversals check no bounds, and a model file may hold any arrays, so construction validates them.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike
from sklearn.utils import gen_batches

from minrisk.predictors.additive import take_features
from minrisk.predictors.base import OutputLayer
from minrisk.predictors.external import ClassSubsetOutput
from minrisk.runtime.arrays import Array, FloatArray, IndexArray, Matrix, SparseMatrix
from minrisk.runtime.jit import as_read_only, jit, should_use_compiled
from minrisk.runtime.threads import thread_map

# Every tree is applied to one batch of X before the next batch, so that the batch stays in cache.
BATCH_ENTRIES = 2**17
MIN_BATCH_ROWS = 256
# The time that NumPy takes to pass one row through one tree.
_FOREST_TRAVERSAL_SECONDS = 3e-7
_BOOSTED_TRAVERSAL_SECONDS = 1e-7
# Up to this many rows, a Python loop traverses a tree faster than NumPy does.
_MAX_LOOP_ROWS = 8
# The pairs of a tree and a row that NumPy advances together.
_MAX_TRAVERSALS = 2**15
# A subset split has one bit of a positive int64 for each code. A greater code is in no subset.
SUBSET_CODE_COUNT = 63
# The rows that the compiled loop passes through each split of a boosted tree together.
_BLOCK_ROWS = 160


class _Nodes(NamedTuple):
    """The nodes of one or more trees, for a traversal in NumPy. Node i has `children[2 * i : 2 * i + 2]`."""

    children: IndexArray
    features: IndexArray
    thresholds: FloatArray
    is_split: Array
    subsets: IndexArray | None = None

    def find_leaves(self, X: FloatArray, roots: IndexArray) -> IndexArray:
        """Return the leaf of each row under each of `roots`: (n_roots, n_rows)."""
        leaves = roots.repeat(len(X))
        row_starts = np.tile(np.arange(len(X)) * X.shape[1], len(roots))
        active = np.flatnonzero(self.is_split.take(leaves))
        while len(active):
            nodes = leaves.take(active)
            values = X.take(row_starts.take(active) + self.features.take(nodes))
            is_second = values > self.thresholds.take(nodes)
            if self.subsets is not None:
                subsets = self.subsets.take(nodes)
                codes = np.clip(values, 0, SUBSET_CODE_COUNT).astype(np.int64)
                is_second = np.where(subsets, (subsets >> codes) & 1 == 0, is_second)
            leaves[active] = nodes = self.children.take(2 * nodes + is_second)
            active = active[self.is_split.take(nodes)]
        return leaves.reshape(len(roots), len(X))


@dataclass(frozen=True, eq=False)
class Tree:
    """A tree of a forest. Node 0 is the root, and a value up to the threshold goes to the first child."""

    children: IndexArray  # (n_nodes, 2), with -1 at a leaf
    columns: IndexArray  # the feature of each split
    thresholds: FloatArray
    sizes: IndexArray  # the number of training samples in each node
    shares: SparseMatrix  # (n_nodes, n_classes): the class proportions in each node

    def __post_init__(self) -> None:
        node_count = len(self.children)
        shapes = {array.shape for array in (self.columns, self.thresholds, self.sizes)}
        if not node_count or self.children.shape != (node_count, 2) or shapes != {(node_count,)}:
            raise ValueError("a tree's arrays have inconsistent shapes")
        if not sp.issparse(self.shares) or self.shares.shape[0] != node_count:
            raise ValueError("a tree's shares do not match its nodes")
        _validate_indices(self.children, self.columns, self.sizes)
        _validate_values(self.thresholds, self.shares.data)
        splits = np.flatnonzero(self.children[:, 0] >= 0)
        if (self.children[splits] <= splits[:, None]).any() or self.children.max() >= node_count:
            raise ValueError("a tree has a cycle, or a child that is out of range")
        if self.columns.min() < 0 or (self.shares.data < 0).any():
            raise ValueError("a tree has a negative feature index or class proportion")

    @cached_property
    def required_feature_count(self) -> int:
        return int(self.columns.max()) + 1


@dataclass(frozen=True, eq=False)
class ForestPredictor:
    """raw = log(mean class proportions in the leaves). A node below `min_split` samples is a leaf."""

    trees: Sequence[Tree]
    training_priors: FloatArray
    min_split: int
    output: ClassSubsetOutput
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        if any(tree.shares.shape[1] != len(self.training_priors) for tree in self.trees):
            raise ValueError("a tree's shares do not match the levels")

    def predict_raw(self, X: Matrix) -> FloatArray:
        _validate_feature_count(X, max((tree.required_feature_count for tree in self.trees), default=0))
        # One extra vote for the training priors keeps a class that is in no leaf from having probability 0.
        votes = np.tile(self.training_priors, (X.shape[0], 1))
        is_compiled = should_use_compiled(X.shape[0] * len(self.trees) * _FOREST_TRAVERSAL_SECONDS)
        add_votes = self._add_votes if is_compiled else self._add_votes_uncompiled
        _accumulate_batches(add_votes, X, np.float32, votes, self.n_jobs)
        return np.log(votes / votes.sum(axis=1, keepdims=True))

    def _add_votes(self, X: FloatArray, votes: FloatArray) -> None:
        for tree in self.trees:
            leaves = _find_leaves(X, tree.children, tree.columns, tree.thresholds, tree.sizes, self.min_split)
            _add_sparse_rows(tree.shares.data, tree.shares.indices, tree.shares.indptr, leaves, votes)

    def _add_votes_uncompiled(self, X: FloatArray, votes: FloatArray) -> None:
        find_leaves = inspect.unwrap(_find_leaves)
        add_sparse_rows = inspect.unwrap(_add_sparse_rows)
        for tree in self.trees:
            if len(X) <= _MAX_LOOP_ROWS:
                leaves = find_leaves(
                    X, tree.children, tree.columns, tree.thresholds, tree.sizes, self.min_split
                )
                add_sparse_rows(tree.shares.data, tree.shares.indices, tree.shares.indptr, leaves, votes)
            else:
                is_split = (tree.children[:, 0] >= 0) & (tree.sizes >= self.min_split)
                nodes = _Nodes(tree.children.ravel(), tree.columns, tree.thresholds, is_split)
                votes += tree.shares[nodes.find_leaves(X, np.zeros(1, np.intp))[0]].toarray()


@dataclass(frozen=True, eq=False)
class BoostedTreeArrays:
    """The splits and the leaves of all the trees, concatenated. Tree t adds to output `t % output_count`.

    A tree with n leaves has n - 1 splits, of which the first is the root. A child c >= 0 is a later split of
    the same tree, and c < 0 is its leaf `~c`. A value up to the threshold goes to the first child. If a split
    has a nonzero entry in `subsets`, the value is a category's code, and goes there if that bit is set.
    """

    output_count: int
    leaf_counts: IndexArray  # (n_trees,)
    children: IndexArray  # (n_splits, 2)
    features: IndexArray  # (n_splits,)
    thresholds: FloatArray  # (n_splits,)
    leaf_values: FloatArray  # (n_leaves,)
    subsets: IndexArray | None = None  # (n_splits,)

    def __post_init__(self) -> None:
        _validate_indices(self.leaf_counts, self.children, self.features)
        _validate_values(self.thresholds, self.leaf_values)
        leaf_count = sum(self.leaf_counts.tolist())
        split_count = leaf_count - len(self.leaf_counts)
        if self.output_count < 1 or len(self.leaf_counts) % self.output_count or (self.leaf_counts < 1).any():
            raise ValueError("the trees are incomplete")
        shapes = [array.shape for array in (self.children, self.features, self.thresholds, self.leaf_values)]
        if shapes != [(split_count, 2), (split_count,), (split_count,), (leaf_count,)]:
            raise ValueError("the trees' arrays have inconsistent shapes")
        if self.subsets is not None and (self.subsets.shape, self.subsets.dtype) != (
            (split_count,),
            np.int64,
        ):
            raise ValueError("the trees' subsets do not match their splits")
        split_counts = self.leaf_counts.astype(np.intp) - 1
        parents = np.arange(split_count) - np.repeat(split_counts.cumsum() - split_counts, split_counts)
        tree_sizes = np.repeat(split_counts, split_counts)
        children = self.children.T
        is_later_split = (parents < children) & (children < tree_sizes)
        is_leaf = (children < 0) & (~children <= tree_sizes)
        if not (is_later_split | is_leaf).all():
            raise ValueError("a tree has a cycle, or a child that is out of range")
        if (self.features < 0).any():
            raise ValueError("a tree has a negative feature index")

    @cached_property
    def required_feature_count(self) -> int:
        return int(self.features.max(initial=-1)) + 1

    @cached_property
    def numbered_nodes(self) -> tuple[_Nodes, IndexArray]:
        """All the splits followed by all the leaves, and the index among them of each tree's root."""
        split_counts = self.leaf_counts.astype(np.intp) - 1
        first_splits = split_counts.cumsum() - split_counts
        first_leaves = len(self.features) + first_splits + np.arange(len(split_counts))
        children = np.where(
            self.children >= 0,
            first_splits.repeat(split_counts)[:, None] + self.children,
            first_leaves.repeat(split_counts)[:, None] + ~self.children,
        )
        is_split = np.arange(len(self.features) + len(self.leaf_values)) < len(self.features)
        roots = np.where(split_counts > 0, first_splits, first_leaves)
        return _Nodes(children.ravel(), self.features, self.thresholds, is_split, self.subsets), roots


@dataclass(frozen=True, eq=False)
class BoostedTreesPredictor:
    """raw = the sum of the leaf values of each output's trees + slope X[:, -1] + intercept"""

    trees: BoostedTreeArrays
    output: OutputLayer
    n_jobs: int | None = None
    initial_coef: FloatArray | None = None  # the slope and the intercept, if any

    def predict_raw(self, X: Matrix) -> FloatArray:
        _validate_feature_count(X, self.trees.required_feature_count)
        raw = np.zeros((X.shape[0], self.trees.output_count))
        is_compiled = should_use_compiled(len(raw) * len(self.trees.leaf_counts) * _BOOSTED_TRAVERSAL_SECONDS)
        add_trees = self._add_trees if is_compiled else self._add_trees_uncompiled
        _accumulate_batches(add_trees, X, np.float64, raw, self.n_jobs)
        if self.initial_coef is not None:
            raw += compute_initial_scores(X, self.initial_coef)
        return raw

    def _add_trees(self, X: FloatArray, raw: FloatArray) -> None:
        trees = self.trees
        subsets = np.zeros(len(trees.features), np.int64) if trees.subsets is None else trees.subsets
        splits = (trees.children, trees.features, trees.thresholds, subsets)
        _add_leaf_values(X, trees.leaf_counts, *splits, trees.leaf_values, raw)

    def _add_trees_uncompiled(self, X: FloatArray, raw: FloatArray) -> None:
        trees = self.trees
        nodes, roots = trees.numbered_nodes
        batch_size = _MAX_TRAVERSALS // max(len(roots), 1) + 1
        for rows in gen_batches(len(X), batch_size) if len(roots) else []:
            values = trees.leaf_values.take(nodes.find_leaves(X[rows], roots) - len(trees.features))
            # A running sum adds the trees in the order of the compiled loop, so it rounds in the same way.
            raw[rows] = values.reshape(-1, raw.shape[1], values.shape[1]).cumsum(axis=0)[-1].T


def compute_initial_scores(X: Matrix, coef: FloatArray) -> FloatArray:
    """Return the column of scores from which boosting starts: `coef[0] * X[:, -1] + coef[1]`."""
    return coef[0] * take_features(X, np.array([X.shape[1] - 1])) + coef[1]


def _validate_indices(*arrays: Array) -> None:
    if any(array.dtype.kind != "i" for array in arrays):
        raise ValueError("a tree's indices are not signed integers")


def _validate_values(thresholds: FloatArray, leaf_values: FloatArray) -> None:
    if np.isnan(thresholds).any() or not np.isfinite(leaf_values).all():
        raise ValueError("a tree holds NaN or infinity")


def _validate_feature_count(X: Matrix, required_count: int) -> None:
    if X.shape[1] < required_count:
        raise ValueError(f"A tree reads feature {required_count - 1}, but X has {X.shape[1]} features.")


def _accumulate_batches(
    accumulate: Callable[[FloatArray, FloatArray], None],
    X: Matrix,
    dtype: DTypeLike,
    totals: FloatArray,
    n_jobs: int | None,
) -> None:
    """Call `accumulate(X[rows], totals[rows])` on dense batches. No thread outlives the call."""

    def process_batch(rows: slice) -> None:
        batch = X[rows] if isinstance(X, np.ndarray) else X[rows].toarray()
        with np.errstate(over="ignore"):  # Infinity compares as the value that overflowed would.
            accumulate(as_read_only(np.ascontiguousarray(batch, dtype)), totals[rows])

    batches = list(gen_batches(X.shape[0], max(BATCH_ENTRIES // X.shape[1], MIN_BATCH_ROWS)))
    with thread_map(n_jobs if len(batches) > 1 else None) as mapper:
        list(mapper(process_batch, batches))


@jit
def _find_leaves(
    X: Array, children: Array, features: Array, thresholds: Array, sizes: Array, min_split: int
) -> Array:
    leaves = np.empty(len(X), np.intp)
    for row in range(len(X)):
        node = 0
        while children[node, 0] >= 0 and sizes[node] >= min_split:
            node = children[node, int(X[row, features[node]] > thresholds[node])]
        leaves[row] = node
    return leaves


@jit
def _add_sparse_rows(data: Array, indices: Array, indptr: Array, selected: Array, totals: Array) -> None:
    for row, source in enumerate(selected):
        for entry in range(indptr[source], indptr[source + 1]):
            totals[row, indices[entry]] += data[entry]


@jit
def _add_leaf_values(
    X: Array,
    leaf_counts: Array,
    children: Array,
    features: Array,
    thresholds: Array,
    subsets: Array,
    leaf_values: Array,
    raw: Array,
) -> None:
    """Apply each split to a block of rows, which is vectorized, instead of following each row's path."""
    columns = np.empty((X.shape[1], min(len(X), _BLOCK_ROWS)))
    nodes = np.empty(_BLOCK_ROWS, np.int64)
    for start in range(0, len(X), _BLOCK_ROWS):
        row_count = min(len(X) - start, _BLOCK_ROWS)
        for row in range(row_count):
            for feature in range(X.shape[1]):
                columns[feature, row] = X[start + row, feature]
        first_leaf = 0
        for tree, leaf_count in enumerate(leaf_counts):
            for row in range(row_count):
                nodes[row] = 0 if leaf_count > 1 else -1
            for node in range(leaf_count - 1):  # A split precedes its children.
                split = first_leaf - tree + node
                column = np.uintp(features[split])
                threshold = thresholds[split]
                first_step = children[split, 0] - node
                second_step = children[split, 1] - node
                subset = subsets[split]
                if subset == 0:
                    for row in range(row_count):
                        step = second_step if columns[column, row] > threshold else first_step
                        nodes[row] += step * (nodes[row] == node)
                else:
                    for row in range(row_count):
                        code = np.int32(min(max(columns[column, row], 0.0), SUBSET_CODE_COUNT))
                        step = first_step if (subset >> code) & 1 else second_step
                        nodes[row] += step * (nodes[row] == node)
            output = np.uintp(tree % raw.shape[1])
            for row in range(row_count):
                raw[np.uintp(start + row), output] += leaf_values[np.uintp(first_leaf + ~nodes[row])]
            first_leaf += leaf_count
