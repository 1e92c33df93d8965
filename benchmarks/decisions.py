"""Prediction intervals against MAPIE, and allocation under hard limits against HiGHS."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from mapie.classification import CrossConformalClassifier, SplitConformalClassifier
from scipy.optimize import linprog
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

from benchmarks.comparison import Comparison
from benchmarks.datasets import load_matrix, make_ordinal_dataset
from benchmarks.timing import measure, measure_interleaved
from minrisk import MinimumCost, MultinomialLogistic
from minrisk.runtime.arrays import Array

INTERVAL_TABLES = [
    "wine_quality",
    "diamonds",
    "brfss2020_health",
    "wvs_poverty",
    "era",
    "eucalyptus",
]
COVERAGE = 0.9
MAPIE_SCORES = ["lac", "aps", "raps", "top_k"]
HIGHS_TIME_LIMIT = 60
# The proportion of the batch that each limited action may take.
CAPACITY_PROPORTIONS = {"refer": 0.1, "inspect": 0.05, "decline": 0.2}


def measure_spans(sets: Array, y: Array) -> tuple[float, float, float]:
    """Return the mean span of the sets, the coverage, and the proportion of sets with a hole."""
    spans = np.where(sets.any(axis=1), sets.shape[1] - sets[:, ::-1].argmax(axis=1) - sets.argmax(axis=1), 0)
    return spans.mean(), sets[np.arange(len(y)), y].mean(), np.mean(spans > sets.sum(axis=1))


def compare_intervals(data_directory: Path, name: str, is_prefitted: bool) -> Comparison:
    """Calibrate on two thirds of the rows, and predict sets for the rest.

    Either both sides share a classifier that was fitted on half of those rows, or each fits its own
    multinomial logistic model on five folds.
    """
    X, y = load_matrix(data_directory, f"ordinal/{name}")
    y = np.unique(y, return_inverse=True)[1]
    by_level = np.lexsort([np.random.default_rng(0).random(len(y)), y])
    train, calibration, test = (by_level[start::3] for start in range(3))
    classifier = LogisticRegression(max_iter=1000)
    if is_prefitted:
        classifier.fit(X[train], y[train])
    else:
        calibration = np.random.default_rng(0).permutation(np.concatenate([train, calibration]))
    X_calibration, X_test = X[calibration], X[test]

    def predict_minrisk() -> Array:
        estimator = FrozenEstimator(classifier) if is_prefitted else MultinomialLogistic()
        model = MinimumCost(estimator, "absolute", coverage=COVERAGE)
        return model.fit(X_calibration, y[calibration]).predict_set(X_test)

    def predict_mapie(score: str) -> Array:
        if is_prefitted:
            model = SplitConformalClassifier(classifier, COVERAGE, score, random_state=0)
            model.conformalize(X_calibration, y[calibration])
        else:
            model = CrossConformalClassifier(classifier, COVERAGE, score, cv=5, random_state=0)
            model.fit_conformalize(X_calibration, y[calibration])
        return model.predict_set(X_test)[1][:, :, 0]

    spans = {}
    for score in MAPIE_SCORES:
        # MAPIE refuses some scores with folds, and RAPS where a level is too rare to split.
        with suppress(ValueError):
            spans[score] = measure_spans(measure(lambda: predict_mapie(score), max_repeats=1).result, y[test])
    best_score = min(spans, key=lambda score: spans[score][0])
    runs = measure_interleaved([predict_minrisk, lambda: predict_mapie(best_score)])
    span, coverage, holes = measure_spans(runs[0].result, y[test])
    peer_span, peer_coverage, peer_holes = spans[best_score]
    note = (
        f"span {span:.3f} ({peer_span:.3f}), coverage {coverage:.3f} ({peer_coverage:.3f}), "
        f"holes {holes:.1%} ({peer_holes:.1%})"
    )
    group = "intervals, fitted classifier" if is_prefitted else "intervals, five folds"
    return Comparison(f"{group}, {name}", f"MAPIE, {best_score}", *runs, note, group)


def solve_with_highs(costs: Array, capacities: Array) -> float | None:
    """Return the minimum total cost, or None at the time limit."""
    row_count, action_count = costs.shape
    by_action = sp.kron(np.ones((1, row_count)), sp.eye(action_count))
    by_row = sp.kron(sp.eye(row_count), np.ones((1, action_count)))
    options = {"time_limit": HIGHS_TIME_LIMIT}
    result = linprog(costs.ravel(), by_action, capacities, by_row, np.ones(row_count), options=options)
    return result.fun if result.success else None


def compare_allocation(quick: bool) -> list[Comparison]:
    """Time both on doubling batches until HiGHS needs a minute, and minrisk on up to a million rows."""
    X, y = make_ordinal_dataset(1_000_000, 10, 3, noise=0.7)
    cost = pd.DataFrame(
        {
            "approve": [0, 4, 12],
            "discount": [1, 2, 8],
            "inspect": [2, 1.5, 3],
            "refer": [2.2, 2.2, 2.2],
            "decline": [6, 3, 0],
        }
    )
    model = MultinomialLogistic(cost=cost).fit(X[:5000], y[:5000])

    def get_limits(row_count: int) -> dict[str, int]:
        return {action: int(proportion * row_count) for action, proportion in CAPACITY_PROPORTIONS.items()}

    comparisons = []
    row_count = 15_625
    while row_count <= len(X) and not (quick and comparisons):
        limits = get_limits(row_count)
        costs = model.predict_cost(X[:row_count])
        capacities = np.array([limits.get(action, row_count) for action in model.actions_])
        peer_run = measure(lambda: solve_with_highs(costs, capacities), max_repeats=1)
        if peer_run.result is None or peer_run.seconds > HIGHS_TIME_LIMIT:
            break
        model.allocate_actions(X[:row_count], limits)  # loads the compiled code
        run = measure(lambda: model.allocate_actions(X[:row_count], limits))
        total_cost = costs[run.result[:, None] == model.actions_].sum()
        note = f"total cost {total_cost:.4f} ({peer_run.result:.4f})"
        comparisons.append(Comparison(f"allocate_actions, {row_count:,} rows", "HiGHS", run, peer_run, note))
        row_count *= 2
    largest = comparisons[-1]
    run = measure(lambda: model.allocate_actions(X, get_limits(len(X))))
    peer = f"HiGHS on {row_count // 2:,} rows"
    return [*comparisons, Comparison(f"allocate_actions, {len(X):,} rows", peer, run, largest.peer_run)]


def run_benchmark(data_directory: Path, quick: bool) -> list[Comparison]:
    tables = INTERVAL_TABLES[:2] if quick else INTERVAL_TABLES
    intervals = [
        compare_intervals(data_directory, name, is_prefitted)
        for is_prefitted in (False, True)
        for name in tables
    ]
    return intervals + compare_allocation(quick)
