"""AutoClassifier's test cost against AutoGluon's and CatBoost's, each on one core with the Bayes rule.

    python3.14 -m venv peers
    peers/bin/pip install "autogluon.tabular[lightgbm,catboost,xgboost,fastai]" statsmodels
    peers/bin/pip install "plum-dispatch<2.6"
    python -m benchmarks.auto_cost --data DIR --peer-python peers/bin/python [--results FILE] [TABLE ...]

The peers need older versions of pandas and scikit-learn, so they have their own environment.
AutoGluon skips its fastai network under a newer plum-dispatch.
Each result is appended to the results file when it is complete, and is not computed again.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
import timeit
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from benchmarks.datasets import load_table
from minrisk import AutoClassifier

TABLES = [
    "msvm/hpc_jobs",
    "msvm/german_credit",
    "msvm/landsat",
    "ordinal/wine_quality",
    "ordinal/diamonds",
    "ordinal/eucalyptus",
    "ordinal/car_evaluation",
    "ordinal/lev",
    "ordinal/wvs_poverty",
    "ordinal/bfi_likert",
    "mord_benchmark/abalone",
    "mord_benchmark/bank",
    "mord_benchmark/computer",
    "mord_benchmark/california",
]
UNORDERED = {"msvm/german_credit", "msvm/landsat"}
DEFAULT_PRESET = "AutoGluon, 60 s"
EXPERT_RECIPE = "AutoGluon bagged, 240 s"
CATBOOST = "CatBoost"
PEERS = [DEFAULT_PRESET, EXPERT_RECIPE, CATBOOST]
SHORT_FIT = "minrisk, 10 s"
LONG_FIT = "minrisk, 60 s"
TIME_LIMITS = {SHORT_FIT: 10, LONG_FIT: 60}
METHODS = [*PEERS, *TIME_LIMITS]
# Every method trains on 70% of a table, up to this many rows, and is tested on all the rest.
MAX_TRAINING_ROWS = 3000


class Task(NamedTuple):
    """Labels are ranks, and `cost` follows them."""

    train: pd.DataFrame
    test: pd.DataFrame
    y_train: np.ndarray
    y_test: np.ndarray
    cost: np.ndarray
    ordered: bool


def load_task(data_directory: Path, table: str, seed: int) -> Task:
    X, labels, levels = load_table(data_directory, table)
    X = X.drop(columns="split", errors="ignore")
    y = labels.map(levels.index).to_numpy()
    ranks = np.arange(len(levels))
    ordered = table not in UNORDERED
    if (published := data_directory / f"{table}_costs.csv").exists():
        cost = pd.read_csv(published, index_col=0).loc[levels, levels].to_numpy(float)
    else:
        cost = np.abs(ranks - ranks[:, None]) if ordered else 1 - np.eye(len(ranks))
    size = min(int(0.7 * len(y)), MAX_TRAINING_ROWS)
    return Task(*train_test_split(X, y, train_size=size, stratify=y, random_state=seed), cost, ordered)


def measure_peer(method: str, task: Task, peer_python: Path) -> dict[str, object]:
    """Return the test cost of the Bayes decisions under the peer's probabilities, and its times."""
    expert_recipe = "autogluon-regression" if task.ordered else "autogluon-bagged"
    peer = {DEFAULT_PRESET: "autogluon", EXPERT_RECIPE: expert_recipe, CATBOOST: "catboost"}[method]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONSAFEPATH": "1"}
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        task.train.assign(rank=task.y_train).to_parquet(directory / "train.parquet", index=False)
        task.test.to_parquet(directory / "test.parquet", index=False)
        command = [peer_python, Path(__file__).with_name("auto_peers.py"), peer, directory]
        subprocess.run(command, env=environment, check=True)
        result = json.loads((directory / "result.json").read_text())
    expected_costs = np.array(result.pop("probabilities")) @ task.cost[np.unique(task.y_train)]
    return result | {"cost": float(task.cost[task.y_test, expected_costs.argmin(axis=1)].mean())}


@threadpool_limits.wrap(limits=1)
def measure_auto_classifier(task: Task, time_limit: float) -> dict[str, object]:
    order = list(range(len(task.cost))) if task.ordered else None
    model = AutoClassifier(order, task.cost, time_limit=time_limit, n_jobs=1)
    start_time = time.perf_counter()
    start_cpu_time = time.process_time()
    model.fit(task.train, task.y_train)
    return {
        "fit_seconds": time.perf_counter() - start_time,
        "cpu_seconds": time.process_time() - start_cpu_time,
        "predict_seconds": min(timeit.repeat(lambda: model.predict(task.test), number=1, repeat=2)),
        "family": model.family_,
        "cost": float(task.cost[task.y_test, model.predict(task.test)].mean()),
    }


def compile_solvers() -> None:
    """Compile before the measurements, so that compilation uses none of a time limit."""
    X = np.random.default_rng(0).normal(size=(60, 2))
    for order, cuts in [([0, 1, 2], [-0.5, 0.5]), (None, [-0.5, 0.5]), (None, [0])]:
        AutoClassifier(order, time_limit=None, n_jobs=1).fit(X[:, :1], np.digitize(X.sum(axis=1), cuts))


def print_table(results: list[dict[str, object]]) -> None:
    frame = pd.DataFrame(results)
    costs = frame.pivot_table("cost", "table", "method", sort=False).reindex(columns=METHODS)
    seconds = frame.pivot_table("predict_seconds", "table", "method", sort=False).reindex(columns=METHODS)
    print(f"| table | {' | '.join(METHODS)} |\n|---|{'--:|' * len(METHODS)}")
    for table, row in costs.iterrows():
        print(f"| {table.split('/')[1]} | {' | '.join(f'{cost:.4f}' for cost in row)} |")
    ratios = {
        "Cost at 60 s over the best peer's": costs[LONG_FIT] / costs[PEERS].min(axis=1),
        "Cost at 60 s over the default preset's": costs[LONG_FIT] / costs[DEFAULT_PRESET],
        "Cost at 60 s over the bagged recipe's": costs[LONG_FIT] / costs[EXPERT_RECIPE],
        "Cost at 10 s over the bagged recipe's": costs[SHORT_FIT] / costs[EXPERT_RECIPE],
        "The bagged recipe's predict time over ours": seconds[EXPERT_RECIPE] / seconds[LONG_FIT],
    }
    print()
    for title, values in ratios.items():
        if values.notna().all():
            mean = statistics.geometric_mean(values)
            print(f"{title}: geometric mean {mean:.3f}, from {values.min():.3f} to {values.max():.3f}.")
    print("The longest fits, in seconds:", frame.groupby("method")["fit_seconds"].max().round(1).to_dict())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*", metavar="TABLE", default=TABLES)
    parser.add_argument("--data", type=Path, required=True, help="the directory of data sets")
    parser.add_argument("--peer-python", type=Path, required=True, help="the peers' interpreter")
    parser.add_argument(
        "--results", type=Path, default=Path("auto_cost.jsonl"), help="the file to resume from"
    )
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], help="one for each split")
    options = parser.parse_args()
    cached_results = (
        list(map(json.loads, options.results.read_text().splitlines())) if options.results.exists() else []
    )
    if TIME_LIMITS.keys() & options.methods:
        compile_solvers()
    results = []
    for table in options.tables:
        for seed in options.seeds:
            task = load_task(options.data, table, seed)
            for method in METHODS:
                key = {"table": table, "seed": seed, "method": method}
                result = next((each for each in cached_results if key.items() <= each.items()), None)
                if result is None and method in options.methods:
                    if method in PEERS:
                        result = key | measure_peer(method, task, options.peer_python)
                    else:
                        result = key | measure_auto_classifier(task, TIME_LIMITS[method])
                    with options.results.open("a") as file:
                        print(json.dumps(result), file=file)
                if result is not None:
                    results.append(result)
    print_table(results)


if __name__ == "__main__":
    main()
