"""Termination, progress, interruption, and fits with many rows or levels."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from hinge_reference import assert_certified, make_ordinal_data, make_random_case
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from minrisk import MORD, SVOR, CrammerSinger, OrdinalLogistic, PiecewiseMORD
from minrisk.solvers.convergence import ConvergenceMonitor

X, Y = make_ordinal_data(300, 5, 6)


@pytest.mark.parametrize("solver", ["coordinate", "newton"])
def test_fit_at_max_iter_warns_and_its_bound_holds(solver):
    optimum = MORD(tol=1e-9, alpha=1e-2).fit(X, Y).result_.objective
    with pytest.warns(ConvergenceWarning, match="max_iter.*Raise"):
        result = MORD(tol=1e-9, alpha=1e-2, max_iter=3, solver=solver).fit(X, Y).result_
    assert (result.status, result.n_iter) == ("max_iter", 3)
    assert result.objective * (1 - result.gap) <= optimum <= result.objective


def test_verbose_shows_the_gap(capsys):
    model = MORD(verbose=1).fit(X, Y)
    assert f"gap {model.result_.gap:.1e}" in capsys.readouterr().err


def test_an_interrupted_fit_keeps_the_old_model(monkeypatch):
    model = MORD().fit(X, Y)
    before = model.predict(X)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(ConvergenceMonitor, "record_iteration", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X[:, :2], Y // 2)
    assert (model.predict(X) == before).all()


@pytest.mark.parametrize("convert", [np.array, sp.csr_array])
def test_many_rows_agree_with_liblinear(convert):
    features, y = make_ordinal_data(90_000, 12, 3)
    actual = CrammerSinger(alpha=0.01, penalize_intercept=True, standardize=False, tol=1e-5).fit(
        convert(features), y
    )
    with warnings.catch_warnings(
        action="ignore"
    ):  # Its objective is evaluated below, even if it has not converged.
        reference = LinearSVC(multi_class="crammer_singer", C=1 / (0.01 * len(y)), tol=1e-3, random_state=0)
        reference.fit(features, y)
    scores = reference.decision_function(features)
    loss = ((scores + 1 - np.eye(3)[y]).max(axis=1) - scores[np.arange(len(y)), y]).mean()
    objective = loss + 0.005 * (np.square(reference.coef_).sum() + np.square(reference.intercept_).sum())
    assert actual.result_.objective * (1 - actual.result_.gap) <= objective
    assert actual.result_.objective == pytest.approx(objective, rel=1e-4)


@pytest.mark.parametrize("model", [MORD(), PiecewiseMORD(11), SVOR()])
def test_hundred_levels_cost_as_little_as_under_a_likelihood(model):
    features, y = make_ordinal_data(3000, 4, 101, noise=0.1)
    train, test = slice(1000), slice(1000, None)
    expected = OrdinalLogistic().fit(features[train], y[train]).score(features[test], y[test])
    assert model.fit(features[train], y[train]).score(features[test], y[test]) == pytest.approx(
        expected, rel=0.1
    )


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("seed", range(6))
def test_svor_keeps_thresholds_in_order_where_the_constraint_is_active(seed):
    case = make_random_case(seed, "SVOR", constraints="explicit", alpha=0.01, tol=1e-6, priors=None)
    case.X, case.ranks = make_ordinal_data(80, 2, 5, seed, noise=3)
    case.y, case.positions = case.ranks, np.arange(5)
    case.inputs = {"sample_weight": np.where(case.ranks % 2, 0.05, 1)}
    case.model.set_params(cost=np.abs(np.subtract.outer(range(5), range(5))))
    assert_certified(case)
    assert np.diff(case.model.thresholds_).min() == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize("alpha", [0.3, 30])
def test_many_levels_under_a_strong_penalty(alpha):
    """The intercepts must change by far more than the weights."""
    result = PiecewiseMORD(11, alpha=alpha, tol=1e-3).fit(*make_ordinal_data(2000, 5, 101)).result_
    assert result.status == "optimal"
    assert result.n_iter < 50
