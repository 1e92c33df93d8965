"""Row generation: an exact kernel fit whose support is a minority of the rows is solved on a subset.

Omitting rows can only lower the objective, so the lower bound of a subset is valid for all the rows. One
pass evaluates the subset's solution on them, and the rows that violate their margins join the subset.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from minrisk.kernels.gram import Gram, GramDesignMatrix
from minrisk.runtime.arrays import Array
from minrisk.solvers.blocks import Block, Blocks
from minrisk.solvers.convergence import ConvergenceMonitor
from minrisk.solvers.hinge.block import evaluate_objective, make_hinge_blocks
from minrisk.solvers.hinge.problem import HingeProblem
from minrisk.solvers.hinge.streaming import limit_row_cache
from minrisk.solvers.problem import Parameters

MIN_GENERATED_ROWS = 3000
INITIAL_SUBSET_ROWS = 800
MIN_INITIAL_ROWS_PER_CLASS = 20
# A row is a candidate for the subset if it is at most this far beyond its margin, which is about 1.
MARGIN_SLACK = 0.03
# Above this proportion of candidates, all the rows are solved at once.
MAX_CANDIDATE_PROPORTION = 0.5
# A round adds at most this multiple of the support's size, most violated first.
MAX_GROWTH = 2.0
# A round's tolerance is this multiple of the gap on all the rows, and at least this multiple of `tol`.
TOL_PER_GAP = 0.01
MIN_TOL_RATIO = 0.7
MAX_ROUND_ITERATIONS = 300
MAX_ROUNDS = 12
# Above this gap, the duals of a subset are a worse start for all the rows than zeros.
MAX_WARM_START_GAP = 0.1

# Takes a problem, its monitor, the initial outputs, and the duals, which it modifies in place.
type SubsetSolver = Callable[[HingeProblem, ConvergenceMonitor, Array, Array], object]


def generate_rows(
    problem: HingeProblem, monitor: ConvergenceMonitor, outputs: Array, duals: Array, solve: SubsetSolver
) -> None:
    """Solve growing subsets until the fit terminates, or until they would cover too many of the rows.

    `outputs` and `duals` are the initial state of all the rows, and are updated in place.
    """
    if problem.blocks.n_rows < MIN_GENERATED_ROWS:
        return
    blocks = make_hinge_blocks(problem, problem.blocks, duals)
    loss = blocks.items[0].loss
    is_weighted = loss.weights > 0
    row_count = np.count_nonzero(is_weighted)
    initial_outputs = outputs.copy()
    is_cold_start = not duals.any()
    for round_index in range(MAX_ROUNDS):
        if is_cold_start and not round_index:
            rows = _sample_rows(blocks.items[0].source.codes, np.flatnonzero(is_weighted))
        else:
            violations = (loss.margin[loss.table_rows] + loss.slope[loss.table_rows] * outputs).max(axis=1)
            is_support = duals.any(axis=1) & is_weighted
            candidates = np.flatnonzero((violations > -MARGIN_SLACK) & is_weighted & ~is_support)
            support = np.flatnonzero(is_support)
            if len(support) + len(candidates) > MAX_CANDIDATE_PROPORTION * row_count:
                break
            max_added = max(int(MAX_GROWTH * len(support)), INITIAL_SUBSET_ROWS)
            rows = np.union1d(support, candidates[violations[candidates].argsort()[-max_added:]])
        point = _solve_subset(problem, monitor, rows, outputs, duals, solve)
        monitor.update_primal(evaluate_objective(problem, blocks, point), point)
        outputs[:] = blocks.items[0].projections @ problem.basis.T + point.intercepts
        if monitor.status:
            return
    if is_cold_start and monitor.gap > MAX_WARM_START_GAP:
        outputs[:] = initial_outputs
        duals[:] = 0


def _sample_rows(codes: Array, rows: Array) -> Array:
    """Return a sorted sample of `rows` in which every class occurs."""
    # The seed is fixed because the sample changes the path to the optimum, and not the optimum.
    shuffled = np.random.default_rng(0).permutation(rows)
    shuffled_codes = codes[shuffled]
    by_class = [shuffled[shuffled_codes == code][:MIN_INITIAL_ROWS_PER_CLASS] for code in np.unique(codes)]
    return np.union1d(shuffled[:INITIAL_SUBSET_ROWS], np.concatenate(by_class))


def _solve_subset(
    problem: HingeProblem,
    monitor: ConvergenceMonitor,
    rows: Array,
    outputs: Array,
    duals: Array,
    solve: SubsetSolver,
) -> Parameters:
    """Solve on `rows`, update `duals` and the lower bound, and return the solution for all the rows."""
    design = problem.blocks.design
    block = problem.blocks.merged
    assert isinstance(design, GramDesignMatrix)
    assert block is not None
    gram = design.gram
    subset_bytes = min(16 * len(rows) ** 2, gram.memory_bytes)  # the matrix and its factor, in float64
    gram.reserve_memory(subset_bytes)
    subset_gram = Gram(gram.kernel, gram.X[rows], gram.n_jobs, subset_bytes)
    limit_row_cache(subset_gram)
    subset = Block(GramDesignMatrix(subset_gram), block.codes[rows], block.weights[rows], rows)
    settings = monitor.settings.without_progress()._replace(
        tol=max(TOL_PER_GAP * monitor.gap, MIN_TOL_RATIO * monitor.settings.tol),
        max_iter=int(min(MAX_ROUND_ITERATIONS, monitor.settings.max_iter - monitor.iteration_count)),
    )
    subset_monitor = ConvergenceMonitor(settings)
    subset_problem = replace(problem, blocks=Blocks.from_block(subset))
    subset_monitor.update_primal(np.inf, subset_problem.make_zero_parameters())
    subset_duals = duals[rows]
    solve(subset_problem, subset_monitor, outputs[rows], subset_duals)
    duals[rows] = subset_duals
    monitor.update_lower_bound(subset_monitor.lower_bound)
    monitor.record_iteration("admm", monitor.gap, subset_monitor.iteration_count)
    assert subset_monitor.point is not None
    weights, intercepts = subset_monitor.point
    return Parameters(design.rmatmat(weights[:, : len(rows)].T, rows), intercepts)
