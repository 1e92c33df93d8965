"""Evaluation of a hinge problem's objective outside a solver."""

from minrisk.losses.hinge import Hinge
from minrisk.solvers.blocks import Block
from minrisk.solvers.hinge.block import HingeBlock
from minrisk.solvers.hinge.equilibration import equilibrate_problem
from minrisk.solvers.hinge.problem import LossDefinition
from minrisk.solvers.problem import Parameters, Problem


def evaluate_hinge_objective(problem: Problem[Hinge], parameters: Parameters) -> float:
    """Return the loss plus the penalty of `problem` at `parameters`, in the units of `problem`.

    The evaluation is one pass over the blocks, and is the one that `solve_hinge` uses for `Result.objective`.
    """
    equilibrated, scales = equilibrate_problem(problem)
    point = scales.to_equilibrated(parameters)
    loss = equilibrated.blocks.sum(_evaluate_block_loss, equilibrated.loss_definition, point)
    return float(scales.objective * (loss + equilibrated.evaluate_penalty(point)))


def _evaluate_block_loss(block: Block, definition: LossDefinition, point: Parameters) -> float:
    return HingeBlock(block, definition, None).evaluate_at_point(point).loss
