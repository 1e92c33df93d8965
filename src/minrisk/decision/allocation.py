"""The exact assignment of one batch of rows to actions with capacities, at the minimum total cost.

This is a transportation problem, solved by successive shortest paths on a graph whose nodes are the actions.
The edge from a to b moves the row of a whose cost increases least under b. Each path moves one unit of
excess to an action with spare capacity, so for a fixed number of actions the time is O(n log n) and the
memory is O(n).
"""

import heapq
from collections.abc import Mapping
from numbers import Integral

import numpy as np

from minrisk.decision.policy import select_minimum
from minrisk.runtime.arrays import Array, Label
from minrisk.runtime.jit import jit, jit_inline
from minrisk.targets.cost_table import CostTable

# For each pair of actions (a, b), a heap of (cost under b - cost under a, row) for the rows assigned to a.
type MoveHeaps = list[list[tuple[float, int]]]


def align_capacities(max_count: Mapping[Label, int], costs: CostTable, row_count: int) -> Array:
    """Return the capacity of each action, which is `row_count` for those that `max_count` omits."""
    if not isinstance(max_count, Mapping):
        raise ValueError(f"max_count must be a dict of {{action: count}}, not {max_count!r}.")
    capacities = np.full(len(costs.actions), row_count)
    for label, count in max_count.items():
        if not (isinstance(count, Integral) and int(count) >= 0):
            raise ValueError(
                f"max_count must be integers that are not negative, but {label!r} has {count!r}."
            )
        capacities[costs.find_action(label, "max_count")] = min(count, row_count)
    return capacities


def allocate_actions(costs: Array, capacities: Array) -> Array:
    """Return each row's action. `costs` has shape (n_samples, n_actions), and `capacities` (n_actions,)."""
    row_count = len(costs)
    if capacities.sum() < row_count:
        raise ValueError(f"max_count allows {capacities.sum():,} rows in total, but X has {row_count:,}.")
    actions = select_minimum(costs)
    if (np.bincount(actions, minlength=len(capacities)) <= capacities).all():
        return actions
    # The unlimited actions are one last node, at each row's cheapest of them.
    limited = np.flatnonzero(capacities < row_count)
    unlimited = np.flatnonzero(capacities >= row_count)
    node_costs = costs[:, limited]
    node_capacities = capacities[limited]
    if len(unlimited):
        actions = unlimited[select_minimum(costs[:, unlimited])]
        node_costs = np.column_stack([node_costs, costs[np.arange(row_count), actions]])
        node_capacities = np.append(node_capacities, row_count)
    nodes = node_costs.argmin(axis=1)
    _remove_excess(np.ascontiguousarray(node_costs), node_capacities.astype(np.int64), nodes)
    is_limited = nodes < len(limited)
    actions[is_limited] = limited[nodes[is_limited]]
    return actions


@jit
def _remove_excess(costs: Array, capacities: Array, nodes: Array) -> None:
    """Update `nodes`, the unconstrained optimum, to the optimum under `capacities`."""
    node_count = len(capacities)
    counts = np.bincount(nodes, minlength=node_count)
    heaps = [[(0.0, 0)][:0] for _ in range(node_count**2)]
    for row in range(len(nodes)):
        _push_moves(heaps, costs, capacities, row, nodes[row])
    prices = np.zeros(node_count)  # the dual variables, which keep the edge lengths nonnegative
    distances = np.empty(node_count)
    moved_rows = np.empty(node_count, np.int64)
    is_settled = np.empty(node_count, np.bool_)
    for source in range(node_count):
        while counts[source] > capacities[source]:
            # Dijkstra's algorithm, up to the nearest node with spare capacity.
            distances[:] = np.inf
            distances[source] = 0
            is_settled[:] = False
            node = source
            while counts[node] >= capacities[node]:
                is_settled[node] = True
                nearest = -1
                for other in range(node_count):
                    if is_settled[other]:
                        continue
                    heap = heaps[node * node_count + other]
                    while len(heap) and nodes[heap[0][1]] != node:
                        heapq.heappop(heap)  # The row has moved away.
                    if len(heap):
                        distance = distances[node] + max(heap[0][0] + prices[other] - prices[node], 0.0)
                        if distance < distances[other]:
                            distances[other] = distance
                            moved_rows[other] = heap[0][1]
                    if nearest < 0 or distances[other] < distances[nearest]:
                        nearest = other
                node = nearest
            for other in range(node_count):
                if is_settled[other]:
                    prices[other] += distances[node] - distances[other]
            counts[node] += 1
            counts[source] -= 1
            while node != source:
                row = moved_rows[node]
                _push_moves(heaps, costs, capacities, row, node)
                node, nodes[row] = nodes[row], node


@jit_inline
def _push_moves(heaps: MoveHeaps, costs: Array, capacities: Array, row: int, node: int) -> None:
    if capacities[node] < len(costs):  # No path continues from an unlimited node.
        for other in range(len(capacities)):
            if other != node:
                heapq.heappush(
                    heaps[node * len(capacities) + other], (costs[row, other] - costs[row, node], row)
                )
