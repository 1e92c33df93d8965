import numpy as np
import pytest

from minrisk.linalg.design import make_design_matrix
from minrisk.losses.hinge import Hinge
from minrisk.solvers.blocks import Blocks
from minrisk.solvers.problem import Problem


@pytest.fixture
def make_problem():
    """Return a factory of hinge problems with random weights, loss tables and basis."""

    def make(X, labels, *, simplex, unit_slopes=False, per_row=False, projection_count=2, alpha=0.01):
        rng = np.random.default_rng(0)
        class_count = labels.max() + 1
        table_labels = labels if per_row else np.arange(class_count)
        margin = rng.uniform(10, 50, (len(table_labels), class_count))
        margin[np.arange(len(margin)), table_labels] = 0
        slope = np.ones(margin.shape) if unit_slopes else rng.uniform(1, 9, margin.shape)
        if not simplex:
            slope *= rng.choice([-1, 1], slope.shape)
        sample_weight = rng.dirichlet(np.full(len(labels), 5))
        blocks = Blocks.split(make_design_matrix(X), labels.astype(np.int32), sample_weight)
        basis = 3 + rng.normal(size=(class_count, projection_count))
        loss = Hinge(simplex, margin, slope, per_row)
        return Problem(blocks, loss, basis, np.eye(class_count), alpha, 2 * alpha)

    return make
