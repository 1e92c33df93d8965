"""Plot suboptimality against time for three problems. Each marker is a complete fit at one tolerance."""

import argparse
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

from benchmarks.datasets import load_matrix
from benchmarks.linear import PEER_TOLERANCES, OptimizationCase, make_crammer_singer_case, make_svor_case
from benchmarks.timing import measure

MINRISK_TOLERANCES = [0.1, 0.01, 1e-3, 1e-4, 1e-5, 1e-6]
MIN_SUBOPTIMALITY = 1e-8
TIMEOUT = 2


def plot_case(ax: Axes, case: OptimizationCase) -> None:
    optimum = case.compute_objective(case.fit_minrisk(MIN_SUBOPTIMALITY / 10))
    for name, fit in ({"minrisk": case.fit_minrisk} | case.peer_fits).items():
        seconds = []
        suboptimalities = []
        for tol in MINRISK_TOLERANCES if name == "minrisk" else PEER_TOLERANCES:
            run = measure(partial(fit, tol))
            seconds.append(run.seconds)
            suboptimalities.append(max(case.compute_objective(run.result) / optimum - 1, MIN_SUBOPTIMALITY))
            if run.seconds > TIMEOUT:
                break
        ax.loglog(seconds, suboptimalities, "o-", label=name)
    ax.set(title=case.job, xlabel="seconds")
    ax.tick_params(which="minor", labelbottom=False)
    ax.legend()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy_plot", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the directory of data sets")
    parser.add_argument("--output", type=Path, default=Path("docs/images/accuracy-and-time.png"))
    options = parser.parse_args()
    cases = [
        make_crammer_singer_case("landsat", *load_matrix(options.data, "msvm/landsat"), alpha=1e-3),
        make_crammer_singer_case("sst5", *load_matrix(options.data, "ordinal/sst5"), alpha=1e-4),
        make_svor_case("california", *load_matrix(options.data, "california"), alpha=1e-3),
    ]
    figure, axes = plt.subplots(1, 3, figsize=(12, 3.8), sharey=True, layout="constrained")
    for ax, case in zip(axes, cases, strict=True):
        plot_case(ax, case)
    axes[0].set_ylabel("objective / optimum - 1")
    figure.savefig(options.output, dpi=100)


if __name__ == "__main__":
    main()
