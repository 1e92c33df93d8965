"""The observed information and the outer products of the scores, summed over the solver's blocks."""

from typing import NamedTuple

import numpy as np

from minrisk.losses.smooth import Curvature, LossTerms, SmoothLoss
from minrisk.runtime.arrays import Array
from minrisk.solvers.blocks import Block
from minrisk.solvers.problem import Parameters
from minrisk.solvers.smooth.evaluation import iterate_block_chunks, split_tiles, sum_weights_by_code
from minrisk.solvers.smooth.hessian import HessianAccumulator


class InformationSums(NamedTuple):
    """Two matrices, each in the two parts that `assemble_lower_hessian` takes."""

    weight_hessian: Array
    intercept_hessian: Array
    weight_score_products: Array
    intercept_score_products: Array
    label_weights: Array


def sum_information(
    block: Block, loss: SmoothLoss, point: Parameters, are_frequencies: bool
) -> InformationSums:
    """A frequency weight multiplies a row's outer product once, and a sampling weight twice."""
    hessian = HessianAccumulator(loss.basis, block.design)
    score_products = HessianAccumulator(loss.basis, block.design)
    intercept_hessian, intercept_products = np.zeros((2, len(loss.basis), len(loss.basis)))
    for design, codes, weights in iterate_block_chunks(block):
        projections = design.matmat(point.weights)
        for tile in split_tiles(loss.outputs_per_row, len(codes)):
            terms = loss.evaluate(projections[tile].T, point.intercepts, codes[tile], weights[tile])
            intercept_hessian += terms.compute_intercept_hessian()
            hessian.add(design, tile, terms.compute_curvature(), terms.output_indices)
            divisors = np.where(weights[tile] > 0, weights[tile], 1) if are_frequencies else 1.0
            row_products = _multiply_scores(terms, divisors, intercept_products)
            score_products.add(design, tile, row_products, terms.output_indices)
    return InformationSums(
        hessian.assemble_matrix(),
        intercept_hessian,
        score_products.assemble_matrix(),
        intercept_products,
        sum_weights_by_code(block, loss.code_count),
    )


def _multiply_scores(terms: LossTerms, divisors: Array | float, intercept_products: Array) -> Curvature:
    """Return the rows' outer products that involve projections, and add the rest to `intercept_products`."""
    residuals = terms.compute_residuals()
    divided_residuals = residuals / divisors
    if (outputs := terms.output_indices) is None:
        intercept_products += divided_residuals @ residuals.T
    else:
        cells = outputs[:, None] * len(intercept_products) + outputs
        np.add.at(
            intercept_products.reshape(-1), cells.ravel(), (divided_residuals[:, None] * residuals).ravel()
        )
    divided_gradient = (terms.projection_gradient / divisors)[:, None]
    return Curvature(divided_gradient * terms.projection_gradient, divided_gradient * residuals)
