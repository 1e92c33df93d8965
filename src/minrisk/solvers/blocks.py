"""The training rows in blocks. Solvers access them only by map and sum, in threads or on a cluster."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import pairwise
from typing import Concatenate, NamedTuple, cast

import numpy as np
import scipy.sparse as sp

from minrisk.linalg.design import DesignMatrix, make_design_matrix
from minrisk.runtime.arrays import Array, Matrix
from minrisk.runtime.threads import Mapper

# Up to MAX_SMALL_BLOCKS blocks have the small size, which justifies a thread. More have the large size.
SMALL_BLOCK_ENTRIES = 2**19
LARGE_BLOCK_ENTRIES = 2**23
MAX_SMALL_BLOCKS = 4
# The size limit of a sample of rows that are not in memory: 64 MB, or MIN_FETCHED_ROWS if that is more.
MAX_FETCHED_ENTRIES = 2**23
MIN_FETCHED_ROWS = 1000


class StateLostError(RuntimeError):
    """A worker process lost items that `Blocks.derive` created. The rows can still be recomputed."""


@dataclass(frozen=True, eq=False)
class Block:
    """A subset of the training rows."""

    design: DesignMatrix
    codes: Array  # the label of each row, in the encoding of the loss
    weights: Array
    row_indices: slice | Array  # the indices of these rows in the training set

    def __sizeof__(self) -> int:
        """Return the approximate size in bytes, from which Dask decides what to spill to disk."""
        return 8 * self.design.n_entries + self.codes.nbytes + self.weights.nbytes

    @property
    def first_row(self) -> int:
        """The index of the first row of a contiguous block, and 0 for a sample."""
        return self.row_indices.start if isinstance(self.row_indices, slice) else 0

    @cached_property
    def row_squares(self) -> Array:
        """The squared norm of each row."""
        return self.design.compute_row_squares()

    @cached_property
    def _column_squares(self) -> Array:
        return self.design.compute_column_squares(self.weights)

    def get_column_squares(self) -> Array:
        """Return the weighted sum of squares of each column, which is cached."""
        return self._column_squares

    def compute_column_moments(self) -> tuple[Array, Array]:
        """Return the weighted sum of squares and the weighted sum of each column."""
        return self._column_squares, self.design.rmatmat(self.weights[:, None])[0]


@dataclass(frozen=True, eq=False)
class Blocks[Item = Block]:
    """Blocks of rows, or the items that `derive` created from them.

    If the rows are not in memory, their weights sum to 1 and `design` is that of a few example rows.
    """

    items: Sequence[Item]
    design: DesignMatrix
    n_rows: int
    merged: Block | None  # all the rows as one block, if they are in memory
    mapper: Mapper = map

    @staticmethod
    def from_block(block: Block, mapper: Mapper = map) -> Blocks:
        return Blocks([block], block.design, block.design.n_rows, block, mapper)

    @staticmethod
    def split(design: DesignMatrix, codes: Array, weights: Array) -> Blocks:
        """Split the rows by size alone, so that the sums do not depend on the number of threads."""
        merged = Block(design, codes, weights, slice(0, design.n_rows))
        block_count = min(design.n_entries // SMALL_BLOCK_ENTRIES, MAX_SMALL_BLOCKS)
        block_count = max(block_count, design.n_entries // LARGE_BLOCK_ENTRIES)
        # Each block accumulates a separate gradient, which must be small relative to its rows.
        block_count = min(block_count, design.n_entries // (64 * design.n_columns))
        if block_count < 2 or not design.explicit:
            return Blocks.from_block(merged)
        block_count += block_count % 2
        boundaries = np.linspace(0, design.n_rows, block_count + 1).astype(int).tolist()
        items = [
            Block(design.slice(start, stop), codes[start:stop], weights[start:stop], slice(start, stop))
            for start, stop in pairwise(boundaries)
        ]
        return Blocks(items, design, design.n_rows, merged)

    def map[**P, R](
        self, function: Callable[Concatenate[Item, P], R], /, *args: P.args, **kwargs: P.kwargs
    ) -> Iterable[R]:
        """Return `function(item, *args, **kwargs)` for each item, in order. It may modify the item."""
        mapper: Mapper = self.mapper if len(self.items) > 1 else map
        return mapper(lambda item: function(item, *args, **kwargs), self.items)

    def sum[**P, R](
        self, function: Callable[Concatenate[Item, P], R], /, *args: P.args, **kwargs: P.kwargs
    ) -> R:
        """Return the sum of the results of `map`. Tuples are summed element-wise."""
        return sum_terms(self.map(function, *args, **kwargs))

    def derive[**P, R](
        self, function: Callable[Concatenate[Item, P], R], /, *args: P.args, **kwargs: P.kwargs
    ) -> Blocks[R]:
        """Return blocks whose items are the results of `map`, stored in the processes that hold the rows."""
        items = list(self.map(function, *args, **kwargs))
        return Blocks(items, self.design, self.n_rows, self.merged, self.mapper)

    def with_item[Added](self, item: Added) -> Blocks[Item | Added]:
        """Return these blocks with one more item, which stays in this process."""
        blocks: Blocks[Item | Added] = self
        return replace(blocks, items=[*self.items, item])

    def sample(self: Blocks[Block], row_count: int, seed: int) -> Blocks:
        """Return about `row_count` rows in memory, drawn in proportion to weight, with the same total."""
        if self.merged is None:
            total_weight = 1.0
            max_rows = MAX_FETCHED_ENTRIES * self.design.n_rows // (self.design.n_entries + 1)
            row_count = min(row_count, max(max_rows, MIN_FETCHED_ROWS))
        else:
            total_weight = float(self.merged.weights.sum())
        samples = list(self.map(sample_block, total_weight / row_count, seed))
        counts = np.concatenate([sample.counts for sample in samples])
        block = Block(
            make_design_matrix(stack_rows([sample.X for sample in samples], self.mapper)),
            np.concatenate([sample.codes for sample in samples]),
            counts * (total_weight / counts.sum()),
            np.concatenate([sample.row_indices for sample in samples]),
        )
        return Blocks.from_block(block, self.mapper)

    def resplit(self) -> Blocks:
        """Split a sample into blocks for threads. Their `row_indices` then refer to the sample."""
        assert self.merged is not None
        return replace(Blocks.split(self.design, self.merged.codes, self.merged.weights), mapper=self.mapper)

    def release(self) -> None:
        """Free the items that `derive` stored in other processes."""


class BlockSample(NamedTuple):
    """The distinct rows that were drawn from one block."""

    X: Matrix
    codes: Array
    counts: Array  # how often each row was drawn
    row_indices: Array


def sample_block(block: Block, stratum_weight: float, seed: int) -> BlockSample:
    """Draw one row from each interval of length `stratum_weight` of the cumulative weight."""
    cumulative = np.cumsum(block.weights)
    stratum_count = math.ceil(cumulative[-1] / stratum_weight)
    rng = np.random.default_rng([seed, block.first_row])
    positions = (np.arange(stratum_count) + rng.random(stratum_count)) * stratum_weight
    drawn = np.searchsorted(cumulative, positions[positions < cumulative[-1]], side="right")
    rows, counts = np.unique(drawn, return_counts=True)
    row_indices = block.first_row + rows if isinstance(block.row_indices, slice) else block.row_indices[rows]
    return BlockSample(block.design.take(rows), block.codes[rows], counts, row_indices)


def stack_rows(parts: Sequence[Matrix], mapper: Mapper = map) -> Matrix:
    """Return the vertical concatenation of `parts`."""
    if len(parts) == 1:
        return parts[0]
    if sp.issparse(parts[0]):
        return sp.vstack(parts, format="csr")
    stops = np.cumsum([part.shape[0] for part in parts])
    stacked = np.empty((stops[-1], parts[0].shape[1]), np.result_type(*{part.dtype for part in parts}))
    list(mapper(lambda pair: np.copyto(*pair), zip(np.split(stacked, stops[:-1]), parts, strict=True)))
    return stacked


def sum_terms[T](terms: Iterable[T]) -> T:
    """Return the sum of numbers, of arrays, or element-wise of nested tuples of those."""
    return reduce(_add_terms, terms)


def _add_terms[T](left: T, right: T) -> T:
    if not (isinstance(left, tuple) and isinstance(right, tuple)):
        return left + right  # type: ignore[operator]
    sums = map(_add_terms, left, right, strict=True)
    return cast(T, tuple(sums) if type(left) is tuple else type(left)(*sums))
