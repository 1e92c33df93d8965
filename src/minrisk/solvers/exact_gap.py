"""The gap on the exact kernel of a fit to low-rank features.

The features are projections onto the span of the landmarks, so the fitted function has the same values and
the same norm under the exact kernel, and therefore the same objective. Dual feasibility does not depend on
the features, so the fit's dual point also bounds the exact optimum, after one pass over the kernel.
"""

from dataclasses import replace

import numpy as np

from minrisk.kernels.features import KernelFeatures
from minrisk.losses.hinge import Hinge
from minrisk.losses.smooth import SmoothLoss
from minrisk.runtime.arrays import Array
from minrisk.solvers.blocks import Blocks
from minrisk.solvers.convergence import ConvergenceMonitor
from minrisk.solvers.problem import Parameters, Problem, Solution
from minrisk.solvers.settings import SolverSettings
from minrisk.solvers.smooth.certificate import compute_gap_bound
from minrisk.solvers.smooth.evaluation import Derivatives, sum_weights_by_code
from minrisk.solvers.smooth.line_search import evaluate_iterate

# The limits on the cost of the pass, in multiply-adds of a compiled loop: several seconds, and about 50 ms
# for a rank that the user requested, which is a request for speed.
MAX_PASS_COST = 3e10
MAX_PASS_COST_WITH_RANK = 2e8
# A pass is also affordable at this cost per multiply-add of the BLAS product that computed the features.
PASS_COST_PER_FEATURE_COST = 1 / 16


def compute_exact_gap(
    solution: Solution[object], features: KernelFeatures, *, is_rank_requested: bool
) -> float | None:
    """Return the relative gap on the exact kernel of a `solution` on the low-rank `features`.

    Return None if there is no dual point, or if the pass would cost too much.
    """
    problem, result = solution.problem, solution.result
    design = features.make_exact_design()
    if design is None or problem is None or problem.blocks.merged is None or not problem.alpha:
        return None
    max_cost = max(
        MAX_PASS_COST_WITH_RANK if is_rank_requested else MAX_PASS_COST,
        PASS_COST_PER_FEATURE_COST * design.n_rows * features.design.n_columns**2,
    )
    exact_problem = replace(problem, blocks=Blocks.from_block(replace(problem.blocks.merged, design=design)))
    max_entries = max_cost / design.gram.entry_cost
    if isinstance(problem.loss, Hinge):
        if solution.duals is None:
            return None
        lower_bound = _bound_hinge_objective(exact_problem, solution.duals, max_entries)
    elif design.n_entries <= max_entries:
        expansion = features.make_expansion(solution.point.weights)
        weights = design.zeros(len(expansion.dual_coef))
        weights[:, expansion.support] = expansion.dual_coef
        weights[:, design.n_rows :] = problem.blocks.design.matmat(solution.point.weights).T
        lower_bound = _bound_smooth_objective(exact_problem, Parameters(weights, solution.point.intercepts))
    else:
        return None
    if lower_bound is None:
        return None
    # The exact optimum is at most the approximate one, so its gap is no smaller.
    return float(np.clip(1 - lower_bound / result.objective, result.gap, 1))


def _bound_hinge_objective(problem: Problem[Hinge], duals: Array, max_entries: float) -> float | None:
    from minrisk.solvers.hinge.block import make_hinge_blocks
    from minrisk.solvers.hinge.certificate import certify_lower_bound
    from minrisk.solvers.hinge.equilibration import equilibrate_problem
    from minrisk.solvers.hinge.support import compute_support_mask

    equilibrated, scales = equilibrate_problem(problem)
    blocks = make_hinge_blocks(equilibrated, equilibrated.blocks, duals)
    # The bound needs only one triangle of the support vectors' Gram matrix.
    if np.count_nonzero(compute_support_mask(blocks.items[0])) ** 2 / 2 > max_entries:
        return None
    monitor = ConvergenceMonitor(SolverSettings())
    certify_lower_bound(equilibrated, blocks, monitor)
    return monitor.lower_bound * scales.objective


def _bound_smooth_objective(problem: Problem[SmoothLoss], point: Parameters) -> float | None:
    iterate = evaluate_iterate(problem, point, Derivatives.GRADIENT)
    if iterate is None:
        return None
    code_weights = problem.blocks.sum(sum_weights_by_code, problem.loss.code_count)
    mean_squared_norm = problem.blocks.sum(lambda block: float(block.weights @ block.row_squares))
    gap = compute_gap_bound(
        problem, iterate, problem.loss.compute_dual_slack(code_weights), mean_squared_norm
    )
    return iterate.objective - gap.total - problem.loss.smoothing_error
