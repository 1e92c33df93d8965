"""A small fitted model of each kind. The rows come from formulas, so they are the same in every release."""

from functools import cache

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
)

import minrisk
from minrisk import bases, costs
from minrisk.features import LBPPyramid, TableEncoder
from minrisk.learners.ensemble import LogLinearEnsemble
from minrisk.learners.feature_layout import FeatureLayout
from minrisk.learners.feature_stack import FeatureStack
from minrisk.learners.forest import Forest
from minrisk.learners.gaussian_process import GaussianProcess
from minrisk.learners.lightgbm import BoostedTrees

ORDER = ["low", "mid", "high", "top"]
METHODS = ("predict", "decision_function", "predict_proba", "predict_cost", "predict_set", "transform")


def make_features(rows):
    return np.sin(np.outer(rows + 1.0, [1.0, 2.3, 3.7]) ** 1.1) * [1, 10, 0.1]


def make_table(rows):
    frame = pd.DataFrame(make_features(rows), columns=["width", "höhe", "depth"])
    frame.loc[rows % 7 == 0, "depth"] = np.nan
    frame["city"] = np.where(rows == 70, "Rome", np.array(["Oslo", "Lima", "Pune"])[rows % 3])
    frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rows * 11, unit="D")
    return frame


def make_text_cells(rows):
    """Return a column of each kind of schema, one of which has an extreme value."""
    cells = {
        "weight": ["1,5 kg", "2 kg", "3 kg", "999999999 kg"],
        "date": ["25/03/2024 10:00 CET", "01/02/2022", "", "01/02/2022"],
        "time": ["00:05", "23:10", "12:00", "12:00"],
        "duration": ["59:30", "1:02:03", "5:00", "5:00"],
        "grade": ["None", "a", "b", "a"],
    }
    return pd.DataFrame(cells).iloc[rows % 4]


def make_reviews(rows):
    """Return free text whose first adjective follows the first feature, beside a number."""
    adjectives = np.array(["awful", "dull", "decent", "superb"])[
        np.digitize(make_features(rows)[:, 0], [-0.6, 0, 0.6])
    ]
    nouns = np.array(["plot", "cast", "score"])[rows % 3]
    reviews = [f"the {noun} was {adjective}" for noun, adjective in zip(nouns, adjectives, strict=True)]
    return pd.DataFrame({"review": reviews, "height": make_features(rows)[:, 1]})


INPUTS = {
    "reviews": make_reviews,
    "wide-sparse": lambda rows: sp.eye_array(201, format="csr")[rows],
    "codes": lambda rows: rows[:, None] % 5,
    "text-cells": make_text_cells,
    "dense": make_features,
    "named": lambda rows: make_table(rows)[["width", "höhe"]],
    "sparse": lambda rows: sp.csr_matrix(make_features(rows) * (np.abs(make_features(rows + 1)) > 0.05)),
    "table": make_table,
    "gram": lambda rows: np.exp(
        -(np.subtract.outer(make_features(rows)[:, 0], make_features(TRAIN)[:, 0]) ** 2)
    ),
    "images": lambda rows: (np.outer(rows + 3, np.arange(12)) ** 2 % 251).reshape(-1, 4, 3).astype(np.uint8),
}
TRAIN, TEST = np.arange(60), np.arange(60, 72)
RANKS = np.digitize(make_features(TRAIN) @ [1, 0.05, 0] + 0.4 * np.cos(5 * TRAIN), [-0.6, 0, 0.6])
LABELS = np.array(ORDER)[RANKS]
PRIORS = {"low": 0.4, "mid": 0.3, "high": 0.2, "top": 0.1}
REFERRAL_COST = pd.DataFrame(1 - np.eye(4), ORDER, ORDER).assign(refer="0.3 + 0.1*width")


def steep_cost(true, predicted):
    return abs(true - predicted) ** 1.5


def list_recipes():
    """Return the estimator, the key of its input in INPUTS, and the labels, by fixture name."""
    members = [minrisk.OrdinalLogistic(), BoostedTrees(loss="cumulative", n_rounds=3), Forest(n_trees=2)]
    transformer = make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), ["depth"]),
        (make_pipeline(MinMaxScaler(), RobustScaler(), MaxAbsScaler()), slice(0, 1)),
        (OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=2), ["city"]),
        (OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1), ["city"]),
        ("passthrough", ["höhe"]),
    )
    trees = BoostedTrees(loss="cumulative", n_rounds=3)
    layout = FeatureLayout(np.arange(3), np.zeros(3), np.ones(3))
    holdout = [(TRAIN[:40], TRAIN[40:])]
    return {
        "mord": (minrisk.MORD(order=ORDER, cost=costs.asymmetric(3, 1), priors=PRIORS), "named", LABELS),
        "mord-poly": (minrisk.MORD(kernel="poly", degree=2, rank=5), "sparse", RANKS),
        "piecewise-mord": (minrisk.PiecewiseMORD(3, order=ORDER, cost=steep_cost), "dense", LABELS),
        "rounded-regression": (minrisk.RoundedRegression(order=[0, 2, 4, 6, 8]), "dense", 2 * RANKS),
        "crammer-singer": (minrisk.CrammerSinger(), "sparse", LABELS),
        "basis-classifier": (minrisk.BasisClassifier(bases.piecewise([0, 1, 3])), "dense", RANKS),
        "svor": (minrisk.SVOR(kernel="precomputed"), "gram", RANKS),
        "msvm": (minrisk.MSVM(), "dense", LABELS),
        "path-search": (
            minrisk.PathSearchCV(minrisk.MORD(cost=steep_cost), {"alpha": [0.1, 1]}, KFold(2)),
            "dense",
            RANKS,
        ),
        "margin-classifier": (minrisk.MarginClassifier("logistic"), "dense", RANKS > 1),
        "multinomial-logistic": (minrisk.MultinomialLogistic(priors=PRIORS), "dense", LABELS),
        "ordinal-logistic": (minrisk.OrdinalLogistic("probit", order=ORDER, alpha=0), "named", LABELS),
        "minimum-cost": (
            minrisk.MinimumCost(minrisk.MultinomialLogistic(), steep_cost, PRIORS, order=ORDER),
            "dense",
            LABELS,
        ),
        "boosted-trees": (minrisk.MinimumCost(BoostedTrees(n_rounds=3, leaves=4)), "sparse", LABELS),
        "blend": (
            minrisk.MinimumCost(LogLinearEnsemble(members=members, weights=[0.5, 0.3, 0.2]), "absolute"),
            "dense",
            RANKS,
        ),
        "auto-classifier": (
            minrisk.AutoClassifier(ORDER, steep_cost, PRIORS, None, ["ordinal-logistic"], n_jobs=1),
            "table",
            pd.Series(LABELS, name="grade"),
        ),
        "msvm-actions": (minrisk.MSVM(cost=REFERRAL_COST), "named", LABELS),
        "constrained": (
            minrisk.MinimumCost(
                minrisk.MultinomialLogistic(),
                REFERRAL_COST,
                order=ORDER,
                calibration="sigmoid",
                max_rate={"refer": 0.2},
                min_recall={"top": 0.8},
                coverage=0.8,
            ),
            "named",
            LABELS,
        ),
        "isotonic": (minrisk.MinimumCost(minrisk.MORD(), calibration="isotonic"), "dense", RANKS),
        "temperature": (minrisk.MinimumCost(minrisk.MORD(), calibration="temperature"), "dense", RANKS),
        "cumulative-link-model": (
            minrisk.CumulativeLinkModel("y ~ cr(width, df=3) + `höhe`", scale="width", order=ORDER),
            "named",
            LABELS,
        ),
        "random-intercepts": (minrisk.CumulativeLinkModel("y ~ `höhe` + (1 | city)"), "table", RANKS),
        "multinomial-model": (minrisk.MultinomialModel("y ~ width + `höhe`"), "named", LABELS),
        "mord-zero-one": (minrisk.MORD(cost="zero_one"), "dense", RANKS),
        "text-stack": (
            minrisk.AutoClassifier(
                models=["lightgbm"], kinds={"review": "text"}, cv=holdout, time_limit=None, n_jobs=1
            ),
            "reviews",
            RANKS > 1,
        ),
        "interactions": (
            minrisk.MinimumCost(FeatureStack(model=trees, ordered=True, layout=layout)),
            "dense",
            RANKS,
        ),
        "residual-trees": (
            minrisk.MinimumCost(FeatureStack(model=trees, ordered=True, features="residual")),
            "dense",
            RANKS,
        ),
        "subset-splits": (
            minrisk.MinimumCost(BoostedTrees(n_rounds=3, category_count=1)),
            "codes",
            TRAIN % 5 % 2,
        ),
        "gaussian-process": (minrisk.MinimumCost(GaussianProcess(rank=10)), "dense", LABELS),
        "sparse-schema": (TableEncoder(), "wide-sparse", None),
        "schemas": (TableEncoder(), "text-cells", None),
        "scikit-learn-steps": (make_pipeline(transformer, minrisk.OrdinalLogistic()), "table", RANKS),
        "table-encoder": (TableEncoder(), "table", None),
        "lbp-pyramid": (LBPPyramid((4, 3)), "images", None),
        "pipeline": (make_pipeline(TableEncoder(), minrisk.SVOR(order=ORDER)), "table", LABELS),
    }


@cache
def fit_model(name):
    """Return the fitted model, which tests must not modify, and the key of its input."""
    estimator, input_name, y = list_recipes()[name]
    return estimator.fit(INPUTS[input_name](TRAIN), y), input_name


def compute_outputs(model, input_name):
    X = INPUTS[input_name](TEST)
    actual = {method: getattr(model, method)(X) for method in METHODS if hasattr(model, method)}
    return {method: value.toarray() if sp.issparse(value) else value for method, value in actual.items()}
