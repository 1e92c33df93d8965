"""The smooth solver reaches the optimum, and its lower bound is valid."""

import warnings
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from hinge_reference import make_ordinal_data
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC
from smooth_reference import assert_certified, make_objective_and_point, make_random_case

from minrisk import BasisClassifier, MarginClassifier, MultinomialLogistic, OrdinalLogistic, bases
from minrisk.estimators.fitting import fit_prepared, prepare_training_data
from minrisk.runtime.context import FitContext
from minrisk.solvers.problem import SolverStatus
from minrisk.solvers.settings import SolverSettings
from minrisk.solvers.smooth import hessian_policy, initialization


@pytest.mark.parametrize("seed", range(50))
def test_random_problems_are_certified(seed):
    assert_certified(make_random_case(seed))


@pytest.mark.parametrize("seed", range(100, 125))
def test_certified_without_memory_for_a_hessian(seed, monkeypatch):
    monkeypatch.setattr(hessian_policy, "MAX_MATRIX_SIZE", 0)
    case = make_random_case(seed)
    assert_certified(case)
    assert case.model.result_.solver == "lbfgs" or case.model.n_iter_ == 1


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("max_matrix_size", [0, 3500])
def test_the_bound_holds_at_every_step(max_matrix_size, monkeypatch):
    """With a large alpha the bound is tight, and would be wrong if it ignored the free intercepts."""
    monkeypatch.setattr(hessian_policy, "MAX_MATRIX_SIZE", max_matrix_size)
    nontrivial_bound_count = 0
    for seed in range(40):
        case = make_random_case(seed, alpha=[30, 1][seed % 2], penalize_intercept=False, tol=1e-12)
        optimum = case.model.fit(case.X, case.y, **case.inputs).result_.objective
        for max_iter in (1, 2, 3):
            result = case.model.set_params(max_iter=max_iter).fit(case.X, case.y, **case.inputs).result_
            assert result.objective * (1 - result.gap) <= optimum * (1 + 1e-14)
            nontrivial_bound_count += 1e-10 < result.gap < 0.5
    assert nontrivial_bound_count > 30


def test_the_bound_holds_at_a_start_with_suboptimal_intercepts():
    X, y = make_ordinal_data()
    model = MultinomialLogistic(alpha=3)
    training = prepare_training_data(model, X, y)
    optimum = fit_prepared(model, training)
    intercepts = optimum.point.intercepts + np.array([0.01, -0.01, 0, 0, 0])
    start = replace(optimum, point=optimum.point._replace(intercepts=intercepts))
    result = fit_prepared(model.set_params(tol=0.5), training, warm_start=start).result
    assert result.objective > optimum.result.objective * (1 + 1e-6)
    assert result.objective * (1 - result.gap) <= optimum.result.objective


@pytest.mark.parametrize(
    ("loss", "p"),
    [("hinge", 2), ("exponential", 2), ("logistic", 2)]
    + [(loss, p) for loss in ("squared_hinge", "squared") for p in (1, 1.2, 2, 3)],
)
@pytest.mark.parametrize("penalize_intercept", [False, True])
def test_margins_agree_with_cvxpy(loss, p, penalize_intercept):
    X, y = make_ordinal_data(60, 3, 2, noise=1)
    model = MarginClassifier(loss, p=p, alpha=0.05, cost=[[0, 1], [3, 0]], standardize=False, tol=1e-8)
    model.set_params(penalize_intercept=penalize_intercept).fit(X + 1, y)
    w, b = cp.Variable(3), cp.Variable()
    margins = cp.multiply(2 * y - 1, (X + 1) @ w + b)
    losses = {
        "hinge": cp.pos(1 - margins),
        "squared_hinge": cp.pos(1 - margins) ** p,
        "squared": cp.abs(1 - margins) ** p,
        "exponential": cp.exp(-margins),
        "logistic": cp.logistic(-margins),
    }[loss]
    factors = np.ones(60) if loss == "logistic" else 1 + 2 * y
    objective = factors @ losses / 60 + 0.025 * (cp.sum_squares(w) + penalize_intercept * b**2)
    optimum = cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)
    w.value, b.value = model.coef_[0], np.diff(model.intercept_)[0]
    assert model.result_.objective == pytest.approx(optimum, rel=1e-6)
    assert model.result_.objective == pytest.approx(objective.value, rel=1e-10)


def test_the_hinge_agrees_with_svc():
    X, y = make_ordinal_data(100, 3, 2, noise=1)
    actual = MarginClassifier(alpha=0.01, standardize=False, tol=1e-9).fit(X, y)
    expected = SVC(kernel="linear", tol=1e-9).fit(X, y)
    np.testing.assert_allclose(actual.decision_function(X), expected.decision_function(X), atol=1e-3)


def test_a_piecewise_basis_agrees_with_cvxpy():
    X, y = make_ordinal_data(60, 2, 5)
    model = BasisClassifier(bases.piecewise(3), "logistic", alpha=0.01, standardize=False).fit(X, y)
    W, b = cp.Variable((3, 2)), cp.Variable((1, 5))
    scores = (
        X @ W.T @ np.array([[1, 0.5, 0, 0, 0], [0, 0.5, 1, 0.5, 0], [0, 0, 0, 0.5, 1]]) + np.ones((60, 1)) @ b
    )
    loss = cp.sum(cp.log_sum_exp(scores, axis=1) - scores[np.arange(60), y]) / 60
    optimum = cp.Problem(cp.Minimize(loss + 0.005 * cp.sum_squares(W))).solve(cp.CLARABEL)
    assert model.result_.objective == pytest.approx(optimum, rel=1e-6)
    np.testing.assert_allclose(model.coef_, W.value, atol=2e-3)


def make_sparse_data():
    X = sp.random_array((400, 1500), density=0.02, format="csr", random_state=0)
    return X, (X @ np.random.default_rng(0).normal(size=(1500, 4))).argmax(axis=1)


@pytest.mark.parametrize(
    "data",
    [
        lambda: make_ordinal_data(n_levels=2),
        lambda: make_ordinal_data(n_levels=5),
        lambda: make_ordinal_data(30, 400, 3),
        lambda: [part[:600] for part in load_digits(return_X_y=True)],
        make_sparse_data,
    ],
    ids=["two classes", "five classes", "wide", "digits", "sparse"],
)
def test_multinomial_agrees_with_scikit_learn(data):
    X, y = data()
    actual = MultinomialLogistic(alpha=1 / len(y), standardize=False, tol=1e-12).fit(X, y)
    expected = LogisticRegression(
        alpha=0.5 if y.max() == 1 else 1, solver="newton-cg", tol=1e-11, max_iter=999
    )
    expected.fit(X, y)
    np.testing.assert_allclose(actual.predict_proba(X), expected.predict_proba(X), atol=2e-6)
    coef = np.diff(actual.coef_, axis=0) if y.max() == 1 else actual.coef_
    np.testing.assert_allclose(coef, expected.coef_, atol=2e-5)


@pytest.mark.parametrize("rank", [None, 79])
@pytest.mark.parametrize("model_class", [MultinomialLogistic, OrdinalLogistic])
def test_a_kernel_agrees_with_its_explicit_features(model_class, rank):
    X, y = make_ordinal_data(80, 2, 3)
    values, vectors = np.linalg.eigh(rbf_kernel(X, gamma=0.5))
    features, options = vectors * np.sqrt(values.clip(0)), {"alpha": 1e-3, "standardize": False}
    kernel, linear = (
        model_class(kernel="rbf", gamma=0.5, rank=rank, **options).fit(X, y),
        model_class(**options).fit(features, y),
    )
    assert kernel.result_.objective == pytest.approx(linear.result_.objective, rel=1e-5)
    np.testing.assert_allclose(kernel.predict_proba(X), linear.predict_proba(features), atol=1e-3)


@pytest.mark.parametrize(
    "model",
    [MultinomialLogistic(), OrdinalLogistic(), BasisClassifier(bases.piecewise(3), "logistic")],
    ids=str,
)
def test_landmarks_save_iterations_on_an_exact_kernel(model, monkeypatch):
    X, y = make_ordinal_data(300, 6, 5)
    with_landmarks = model.set_params(kernel="rbf", alpha=1e-6).fit(X, y).result_
    monkeypatch.setattr(hessian_policy, "LANDMARK_COST", np.inf)
    without_landmarks = model.fit(X, y).result_
    assert with_landmarks.n_iter < without_landmarks.n_iter / 2
    assert with_landmarks.objective == pytest.approx(without_landmarks.objective, rel=1e-8)


def count_passes(model, X, y):
    """Return the number of passes over all the rows, and the solution."""
    passes = []

    def map_and_count(function, items):
        passes.append(function)
        return map(function, items)

    training = prepare_training_data(model, X, y)
    training = replace(training, blocks=replace(training.blocks, mapper=map_and_count))
    outcome = model.formulation.solve(training, SolverSettings(tol=model.effective_tol), None)
    return len(passes), outcome.solution


@pytest.mark.parametrize("alpha", [0, "auto"])
def test_many_rows_take_few_passes_and_the_sample_changes_nothing(alpha, monkeypatch):
    X, y = make_ordinal_data(110_000, 10, 10)
    passes, sampled = count_passes(OrdinalLogistic(alpha=alpha), X, y)
    monkeypatch.setattr(initialization, "MIN_SAMPLE_ROWS", 10**9)
    more_passes, unsampled = count_passes(OrdinalLogistic(alpha=alpha), X, y)
    assert 0 < passes <= 12
    assert passes < more_passes
    assert sampled.result.objective == pytest.approx(unsampled.result.objective, rel=1e-8)


def test_threads_give_the_same_model():
    X, y = make_ordinal_data(60_000, 20, 3)
    one, two = (MultinomialLogistic(n_jobs=count).fit(X, y) for count in (1, 2))
    np.testing.assert_array_equal(one.coef_, two.coef_)


def test_a_warm_start_saves_iterations():
    X, y = make_ordinal_data()
    model = OrdinalLogistic(alpha=2e-3)
    training = prepare_training_data(model, X, y)
    start = fit_prepared(model, training)
    warm = fit_prepared(model.set_params(alpha=1e-3), training, warm_start=start).result
    cold = fit_prepared(model, training).result
    assert warm.n_iter < cold.n_iter
    assert warm.objective == pytest.approx(cold.objective, rel=1e-8)


@pytest.mark.parametrize("seed", [*range(200, 230), 412])
def test_unpenalized_fits_agree_with_a_linear_program_on_separation(seed):
    """There is no maximum if some direction increases a margin and decreases none."""
    case = make_random_case(seed, ["multinomial", "ordinal"][seed % 2], alpha=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        result = case.model.fit(case.X, case.y, **case.inputs).result_
    assert result.status == ("separable" if is_separable(case) else "optimal")
    assert not result.certified
    if result.status == "optimal":
        objective, point = make_objective_and_point(case)
        assert objective(point) == pytest.approx(result.objective, rel=1e-10)
        differences = [
            objective(point + step) - objective(point - step) for step in 1e-5 * np.eye(len(point))
        ]
        assert np.abs(differences).max() / 2e-5 < 1e-6


def is_separable(case):
    from scipy.optimize import linprog

    kept = case.inputs.get("sample_weight", np.ones(len(case.y))) > 0
    X, y = (case.X.toarray() if sp.issparse(case.X) else case.X)[kept], case.y[kept]
    levels = np.eye(y.max() + 1)
    if isinstance(case.model, OrdinalLogistic):
        margins = [np.append(x, -levels[k - 1]) for x, k in zip(X, y, strict=True) if k]
        margins += [np.append(-x, levels[k]) for x, k in zip(X, y, strict=True) if k < y.max()]
    else:
        margins = [
            np.kron(levels[k] - other, np.append(x, 1)) for x, k in zip(X, y, strict=True) for other in levels
        ]
    return (
        linprog(-np.sum(margins, axis=0), -np.array(margins), np.zeros(len(margins)), bounds=(-1, 1)).fun
        < -1e-7
    )


@pytest.mark.parametrize("loss", ["exponential", "logistic", "squared_hinge"])
def test_separable_margins(loss):
    X, y = make_ordinal_data(40, 2, 2, noise=0)
    model = MarginClassifier(loss, alpha=0)
    if loss == "squared_hinge":
        assert model.fit(X, y).result_.objective < 1e-15
    else:
        with pytest.warns(ConvergenceWarning, match="separable"):
            model.fit(X, y)
    assert model.score(X, y) == 0


def test_reaching_max_iter_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = MultinomialLogistic(max_iter=2).fit(*make_ordinal_data())
    assert (model.result_.status, model.n_iter_) == ("max_iter", 2)


def test_the_status_is_a_plain_string_that_equals_its_enum_member():
    result = MultinomialLogistic().fit(*make_ordinal_data()).result_
    assert result.status == SolverStatus.OPTIMAL
    assert type(replace(result, status=SolverStatus.STALLED).status) is str
    assert repr(result).startswith("Result(status='optimal', objective=")


def test_an_expired_deadline_ends_the_fit_with_a_valid_bound():
    model = MultinomialLogistic()
    training = prepare_training_data(model, *make_ordinal_data())
    optimum = fit_prepared(model, training).result.objective
    result = fit_prepared(model, training, FitContext(deadline=0)).result
    assert result.status == "time_limit"
    assert result.objective * (1 - result.gap) <= optimum < result.objective
