"""The hinge models as scikit-learn estimators."""

import numpy as np
import pytest
import sklearn
from hinge_reference import make_ordinal_data
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import VotingClassifier
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from minrisk import MORD, MSVM, SVOR, BasisClassifier, CrammerSinger, PiecewiseMORD, RoundedRegression

X, Y = make_ordinal_data(150, 3, 4)
NAMES = np.array(["low", "mid", "high", "top"])
# The checks compare weighted fits to 7 digits, which the default gap does not promise.
TIGHT = {"tol": 1e-12}
MODELS = [MORD, PiecewiseMORD, RoundedRegression, SVOR, CrammerSinger, BasisClassifier, MSVM]


def list_expected_failures(model):
    if not model.requires_order:
        return {}
    return {"check_classifiers_classes": "An ordered model refuses text labels that come with no order."}


@parametrize_with_checks([model(**TIGHT) for model in MODELS], expected_failed_checks=list_expected_failures)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_estimator_checks(estimator, check):
    check(estimator)


def test_grid_search_over_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), PiecewiseMORD(order=list(NAMES)))
    search = GridSearchCV(pipeline, {"piecewisemord__alpha": [1e3, 1e-2]}).fit(X, NAMES[Y])
    assert search.best_params_ == {"piecewisemord__alpha": 1e-2}
    scores = cross_validate(pipeline.set_params(**search.best_params_), X, NAMES[Y])["test_score"]
    assert search.best_score_ == pytest.approx(scores.mean())


def test_weights_and_sample_cost_are_routed():
    rng = np.random.default_rng(0)
    weights, sample_cost = rng.random(len(Y)), rng.random((len(Y), 1)) * np.abs(Y[:, None] - np.arange(4))
    train, test = next(KFold(2).split(X))
    direct = MORD().fit(X[train], Y[train], weights[train], sample_cost[train])
    with sklearn.config_context(enable_metadata_routing=True):
        model = (
            MORD().set_fit_request(sample_weight=True, sample_cost=True).set_score_request(sample_weight=True)
        )
        inputs = {"sample_weight": weights, "sample_cost": sample_cost}
        results = cross_validate(
            make_pipeline(model), X, Y, cv=KFold(2), params=inputs, return_estimator=True
        )
    assert_allclose(results["estimator"][0][-1].coef_, direct.coef_)
    assert results["test_score"][0] == direct.score(X[test], Y[test], weights[test])


@pytest.mark.parametrize("model", [MORD, SVOR, CrammerSinger])
def test_calibration_finds_each_levels_column(model):
    calibrated = CalibratedClassifierCV(model(order=[2, 1, 3, 0]), method="temperature", cv=3)
    y = np.array([2, 1, 3, 0])[Y]
    expected = model(order=[2, 1, 3, 0]).fit(X, y).predict(X)
    assert (calibrated.fit(X, y).predict(X) == expected).mean() > 0.85  # It averages three folds.


def test_an_ensemble_that_recodes_the_labels_is_refused_unless_they_are_codes():
    with pytest.raises(ValueError, match=r"not in order.*recode"):
        VotingClassifier([("mord", MORD(order=list(NAMES)))]).fit(X, NAMES[Y])
    assert (VotingClassifier([("mord", MORD())]).fit(X, Y).predict(X) == MORD().fit(X, Y).predict(X)).all()
