"""Fit one peer of AutoClassifier on one core. `auto_cost` runs this file in the peers' own environment.

    python benchmarks/auto_peers.py PEER DIRECTORY

DIRECTORY holds `train.parquet`, whose column `rank` is the label, and `test.parquet`. The peer writes
`result.json` there, with its version, its times and its probabilities for the ranks that occur in training.
"""

import json
import sys
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from autogluon.tabular import TabularPredictor
from catboost import CatBoostClassifier
from statsmodels.miscmodels.ordinal_model import OrderedModel

LABEL = "rank"
DEFAULT_TIME_LIMIT = 60
EXPERT_TIME_LIMIT = 240
BAG_FOLD_COUNT = 5

type ProbabilityFunction = Callable[[pd.DataFrame], np.ndarray]


def fit_autogluon(train: pd.DataFrame, directory: Path, problem_type: str, bagged: bool) -> TabularPredictor:
    metric = "root_mean_squared_error" if problem_type == "regression" else "log_loss"
    predictor = TabularPredictor(
        LABEL,
        problem_type=problem_type,
        eval_metric=metric,
        path=str(directory / "models"),
        verbosity=0,
        learner_kwargs={"label_count_threshold": 1},
    )
    predictor.fit(
        train,
        time_limit=EXPERT_TIME_LIMIT if bagged else DEFAULT_TIME_LIMIT,
        num_bag_folds=BAG_FOLD_COUNT if bagged else None,
        num_cpus=1,
        ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
    )
    predictor.persist()
    return predictor


def fit_autogluon_classifier(train: pd.DataFrame, directory: Path, bagged: bool) -> ProbabilityFunction:
    ranks = np.unique(train[LABEL])
    predictor = fit_autogluon(train, directory, "binary" if len(ranks) == 2 else "multiclass", bagged)
    return lambda test: predictor.predict_proba(test).reindex(columns=ranks, fill_value=0).to_numpy()


def fit_autogluon_regression(train: pd.DataFrame, directory: Path) -> ProbabilityFunction:
    """Fit a bagged regression on the rank, and a cumulative link on its out-of-fold predictions."""
    predictor = fit_autogluon(train, directory, "regression", bagged=True)
    scores = predictor.predict_oof().loc[train.index].to_numpy(float)
    link = OrderedModel(train[LABEL].to_numpy(), scores[:, None], distr="logit").fit(
        method="bfgs", disp=False
    )
    return lambda test: link.predict(predictor.predict(test).to_numpy(float)[:, None])


def fit_catboost(train: pd.DataFrame) -> ProbabilityFunction:
    """Select the number of trees on a fifth of each level, and refit on all rows."""
    X = train.drop(columns=LABEL)
    y = train[LABEL]
    categories = list(X.select_dtypes(exclude="number"))
    types = dict.fromkeys(categories, str)
    X = X.astype(types)
    settings = {"cat_features": categories, "thread_count": 1, "verbose": False, "allow_writing_files": False}
    is_validation = y.groupby(y).cumcount() % 5 == 4
    model = CatBoostClassifier(2000, learning_rate=0.05, early_stopping_rounds=100, **settings)
    model.fit(X[~is_validation], y[~is_validation], eval_set=(X[is_validation], y[is_validation]))
    model = CatBoostClassifier(model.tree_count_, learning_rate=0.05, **settings).fit(X, y)
    return lambda test: model.predict_proba(test.astype(types), thread_count=1)


def main() -> None:
    peer = sys.argv[1]
    directory = Path(sys.argv[2])
    train = pd.read_parquet(directory / "train.parquet")
    test = pd.read_parquet(directory / "test.parquet")
    start_time = time.perf_counter()
    start_cpu_time = time.process_time()
    match peer:
        case "catboost":
            predict_proba = fit_catboost(train)
        case "autogluon-regression":
            predict_proba = fit_autogluon_regression(train, directory)
        case _:
            predict_proba = fit_autogluon_classifier(train, directory, bagged=peer == "autogluon-bagged")
    fit_seconds = time.perf_counter() - start_time
    cpu_seconds = time.process_time() - start_cpu_time
    predict_seconds = []
    for _ in range(2):
        start_time = time.perf_counter()
        probabilities = predict_proba(test)
        predict_seconds.append(time.perf_counter() - start_time)
    result = {
        "version": version("catboost" if peer == "catboost" else "autogluon.tabular"),
        "fit_seconds": fit_seconds,
        "cpu_seconds": cpu_seconds,
        "predict_seconds": min(predict_seconds),
        "probabilities": probabilities.tolist(),
    }
    (directory / "result.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main()
