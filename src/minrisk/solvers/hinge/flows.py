"""Restores dual feasibility for unpenalized intercepts, whose gradient must be zero.

The gradient of the intercepts is the net inflow of a network whose nodes are the outputs and the dummy
output. Reducing a dual preserves feasibility, since a simplex moves the mass to the true class. So the flows
are reduced until they balance.
"""

import numpy as np

from minrisk.runtime.arrays import Array
from minrisk.runtime.jit import jit_compact, jit_inline


def compute_flow_factors(flows: Array, intercept_basis: Array) -> Array:
    """Return a factor in [0, 1] for each flow that makes the net inflow orthogonal to `intercept_basis`."""
    output_count, intercept_count = intercept_basis.shape
    if intercept_count == output_count:
        return _balance_every_node(flows)
    if intercept_count == 1:
        return _balance_one_direction(flows, intercept_basis[:, 0])
    return _equalize_inflows(flows)


def _balance_every_node(flows: Array) -> Array:
    circulation = flows.copy()
    net_inflows = flows.sum(axis=0) - flows.sum(axis=1)
    _reduce_to_circulation(circulation, net_inflows, np.empty((2, len(flows)), np.int64))
    return np.divide(circulation, flows, out=np.zeros(flows.shape), where=flows > 0)


def _balance_one_direction(flows: Array, direction: Array) -> Array:
    potentials = np.append(direction, 0)
    differences = potentials - potentials[:, None]
    positive_part = (flows * differences)[differences > 0].sum()
    negative_part = -(flows * differences)[differences < 0].sum()
    if positive_part == negative_part:
        return np.ones(flows.shape)
    factor = min(positive_part, negative_part) / max(positive_part, negative_part)
    return np.where(differences * (positive_part - negative_part) > 0, factor, 1.0)


def _equalize_inflows(flows: Array) -> Array:
    """Handle intercepts that sum to zero, for a box loss with positive slopes."""
    inflows = flows.sum(axis=0)
    factors = np.divide(inflows[:-1].min(), inflows, out=np.zeros(len(flows)), where=inflows > 0)
    return np.tile(factors, (len(flows), 1))


@jit_compact
def _reduce_to_circulation(flows: Array, net_inflows: Array, scratch: Array) -> None:
    """Cancel flow along shortest paths from the nodes with a deficit to those with an excess."""
    queue = scratch[0]
    parents = scratch[1]
    for source in range(len(net_inflows)):
        while net_inflows[source] < 0:
            sink = _find_shortest_path(flows, net_inflows, source, queue, parents)
            if sink < 0:  # The remaining deficit is rounding error.
                break
            amount = min(-net_inflows[source], net_inflows[sink])
            node = sink
            while node != source:
                amount = min(amount, flows[parents[node], node])
                node = parents[node]
            node = sink
            while node != source:
                flows[parents[node], node] -= amount
                node = parents[node]
            net_inflows[source] += amount
            net_inflows[sink] -= amount


@jit_inline
def _find_shortest_path(flows: Array, net_inflows: Array, source: int, queue: Array, parents: Array) -> int:
    """Fill `parents` by breadth-first search. Return the nearest node with an excess, or -1."""
    for node in range(len(parents)):
        parents[node] = -1
    parents[source] = source
    queue[0] = source
    head = 0
    tail = 1
    while head < tail:
        for node in range(len(parents)):
            if parents[node] < 0 and flows[queue[head], node] > 0:
                parents[node] = queue[head]
                if net_inflows[node] > 0:
                    return node
                queue[tail] = node
                tail += 1
        head += 1
    return -1
