"""The coverage of 95% intervals for a cluster-level slope, by simulation. It prints a Markdown table.

Run it as `python -m benchmarks.interval_coverage`.
"""

import numpy as np
import pandas as pd

from benchmarks.comparison import print_markdown_row
from minrisk import CumulativeLinkModel

SIMULATION_COUNT = 500
CLUSTER_SIZE = 12
SLOPE = 0.5
# The latent variance is 1, so `SLOPE` is the population-averaged coefficient of a probit model.
CLUSTER_DEVIATION = 0.6
ROW_DEVIATION = 0.8


def simulate_clusters(cluster_count: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng([cluster_count, seed])
    cluster = np.arange(cluster_count).repeat(CLUSTER_SIZE)
    x = rng.normal(size=cluster_count)[cluster]
    latent = SLOPE * x + rng.normal(0, CLUSTER_DEVIATION, cluster_count)[cluster]
    latent += rng.normal(0, ROW_DEVIATION, len(cluster))
    return pd.DataFrame({"y": np.digitize(latent, [-0.7, 0, 0.7]), "x": x, "cluster": cluster})


def measure_coverage(cluster_count: int, formula: str, true_slope: float, **design: str) -> float:
    model = CumulativeLinkModel(formula, link="probit")
    covered_count = 0
    for seed in range(SIMULATION_COUNT):
        low, high = model.fit(simulate_clusters(cluster_count, seed), **design).conf_int().loc["x"]
        covered_count += low < true_slope < high
    return covered_count / SIMULATION_COUNT


def main() -> None:
    print_markdown_row("clusters", "as independent rows", "linearization", "jackknife", "random intercept")
    print("|--:|--:|--:|--:|--:|")
    for cluster_count in (15, 50, 100):
        coverages = [
            measure_coverage(cluster_count, "y ~ x", SLOPE),
            measure_coverage(cluster_count, "y ~ x", SLOPE, cluster="cluster"),
            measure_coverage(cluster_count, "y ~ x", SLOPE, cluster="cluster", variance="jackknife"),
            measure_coverage(cluster_count, "y ~ x + (1 | cluster)", SLOPE / ROW_DEVIATION),
        ]
        print_markdown_row(str(cluster_count), *(f"{coverage:.1%}" for coverage in coverages))


if __name__ == "__main__":
    main()
