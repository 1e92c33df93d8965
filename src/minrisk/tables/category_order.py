"""The order of an ordered categorical column whose chunks each declare only some of its levels."""

from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from minrisk.preprocessing.parsing import Column


def is_ordered(dtype: pa.DataType) -> bool:
    """Return whether `dtype` is that of an ordered categorical."""
    return bool(pa.types.is_dictionary(dtype) and dtype.ordered)


def merge_orders[Level](orders: Iterable[Sequence[Level]]) -> list[Level] | None:
    """Return the only total order that agrees with all of `orders`, or None if there are none or several."""
    sorter: TopologicalSorter[Level] = TopologicalSorter()
    for order in orders:
        for level in order:
            sorter.add(level)
        for lower, higher in pairwise(order):
            sorter.add(higher, lower)
    try:
        sorter.prepare()
    except CycleError:
        return None
    merged: list[Level] = []
    while sorter.is_active():
        lowest_levels = sorter.get_ready()
        if len(lowest_levels) > 1:
            return None
        merged += lowest_levels
        sorter.done(*lowest_levels)
    return merged


def concatenate_ordered(chunks: Sequence[Column]) -> Column:
    """Concatenate ordered categoricals. The result is unordered unless their orders merge into one."""
    orders = dict.fromkeys(tuple(chunk.dictionary.to_pylist()) for chunk in chunks)
    merged = merge_orders(orders)
    values = pa.concat_arrays([chunk.dictionary_decode() for chunk in chunks])
    if merged is None:
        return values.dictionary_encode()
    levels = pa.array(merged, values.type)
    return pa.DictionaryArray.from_arrays(pc.index_in(values, levels), levels, ordered=True)
