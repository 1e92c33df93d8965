"""How many test predictions of the default hinge models survive a change that should not matter.

    python -m benchmarks.default_stability --data DIR [--seed 0] [--models NAME ...] [TABLE ...]

The reference is a fit with integer weights. It is compared with fits under another `random_state`, on
shuffled rows, and on repeated rows in place of the weights.
"""

import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.base import clone

from benchmarks.default_cost import COSTS, MODEL_PAIRS, ModelPair, Split, generate_splits, make_parser
from minrisk.estimators.formulations.training_cost import ConstantBaselineWarning

COST_NAMES = ["absolute", "zero-one", "3:1"]
TARGET_AGREEMENT = 0.995
# The proportion of the training rows that have weight 2.
REPEATED_PROPORTION = 0.2


def measure_agreement(pair: ModelPair, split: Split) -> Iterator[dict[str, object]]:
    """Yield, for each cost and change, the proportion of test predictions that equal the reference's."""
    row_count = pair.max_train_rows // 2
    X, y = split.X_train[:row_count], split.y_train[:row_count]
    rng = np.random.default_rng(split.seed)
    weights = 1 + rng.binomial(1, REPEATED_PROPORTION, len(y))
    shuffled = rng.permutation(len(y))
    repeated = np.arange(len(y)).repeat(weights)
    for cost_name in COST_NAMES:
        model = clone(pair.hinge).set_params(order=np.arange(split.class_count), cost=COSTS[cost_name])
        expected = clone(model).fit(X, y, weights).predict(split.X_test)
        variants = {
            "seed": clone(model).set_params(random_state=1).fit(X, y, weights),
            "row order": clone(model).fit(X[shuffled], y[shuffled], weights[shuffled]),
            "repeated rows": clone(model).fit(X[repeated], y[repeated]),
        }
        for change, variant in variants.items():
            agreement = np.mean(variant.predict(split.X_test) == expected)
            yield {"cost": cost_name, "change": change, "agreement": agreement}


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConstantBaselineWarning)
    results = pd.DataFrame(
        {"model": name, "table": split.table} | record
        for split in generate_splits(options.data, options.tables, [options.seed])
        for name in options.models
        if split.is_ordered or not MODEL_PAIRS[name].requires_order
        for record in measure_agreement(MODEL_PAIRS[name], split)
    )
    for column in ("cost", "change"):
        print(results.pivot_table("agreement", "model", column, sort=False).round(4).to_string(), end="\n\n")
    means = results.groupby(["model", "cost", "table"], sort=False).agreement.mean()
    unstable = means[means < TARGET_AGREEMENT]
    print(f"Below {TARGET_AGREEMENT:.1%} on one table: {len(unstable)} of {len(means)}")
    print(unstable.round(3).to_string())


if __name__ == "__main__":
    main()
