import numpy as np
import pytest

from minrisk import MultinomialLogistic
from minrisk.decision.bayes import compute_posterior
from minrisk.learners.base import Dataset
from minrisk.learners.convex import ConvexLearner
from minrisk.learners.search_space import Relative
from minrisk.runtime.context import FitContext


def test_relative_values_multiply_the_defaults(make_step_data):
    X, y, _ = make_step_data(90)
    default = MultinomialLogistic(kernel="rbf").fit(X, y)
    learner = ConvexLearner(MultinomialLogistic(kernel="rbf"))
    data = Dataset(X, y, X_validation=X[:20] + 0.1)
    fit = None
    for gamma, alpha in [(4, 1), (4, 0.1), (4, 0.01), (1, 0.1)]:
        candidate = {"gamma": Relative(gamma), "alpha": Relative(alpha)}
        fit = learner.with_hyperparameters(candidate).fit(data, FitContext(), fit)
        expected = {"gamma": gamma * default.gamma_, "alpha": alpha * default.alpha_}
        assert fit.resolved_hyperparameters == pytest.approx(expected)
        cold = MultinomialLogistic(kernel="rbf", **expected).fit(X, y)
        actual = fit.map_scores(data.X_validation, compute_posterior)
        np.testing.assert_allclose(actual, cold.predict_proba(data.X_validation), atol=1e-3)


def test_training_data_is_reused_only_along_solve_parameters(make_step_data):
    X, y, _ = make_step_data(90)
    learner = ConvexLearner(MultinomialLogistic(kernel="rbf"))
    data = Dataset(X, y)
    fit = learner.with_hyperparameters({"alpha": 0.1}).fit(data, FitContext())
    training = fit.training
    assert (
        learner.with_hyperparameters({"alpha": 0.01, "tol": 1e-4}).fit(data, FitContext(), fit).training
        is training
    )
    assert learner.with_hyperparameters({"gamma": 2.0}).fit(data, FitContext(), fit).training is not training
    assert not hasattr(learner.estimator, "classes_")


def test_the_deadline_reaches_the_solver(make_step_data):
    X, y, _ = make_step_data()
    assert (
        ConvexLearner(MultinomialLogistic()).fit(Dataset(X, y), FitContext(deadline=0)).status == "time_limit"
    )
