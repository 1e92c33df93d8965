"""Random smooth problems, and independent objectives for them, written from the manual alone."""

from types import SimpleNamespace

import numpy as np
import scipy.sparse as sp
from hinge_reference import make_ordinal_data
from scipy import optimize, special, stats

import minrisk

KINDS = ["multinomial", "basis", "margin", "ordinal", "intervals"]
DISTRIBUTIONS = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}


def make_random_case(seed, kind=None, **fixed):
    rng = np.random.default_rng(seed)
    kind = kind or KINDS[seed % len(KINDS)]
    class_count, n_rows = 2 if kind == "margin" else rng.integers(2, 7), rng.integers(20, 80)
    column_count = rng.choice([1, 3, 6, 12])
    X, y = make_ordinal_data(n_rows, column_count, class_count, seed, noise=rng.choice([0, 0.5, 5]))
    X = X * rng.choice([1, 0.1, 5], column_count) + rng.choice([0, 2])
    if rng.random() < 0.3:
        X = sp.csr_array(X * (rng.random(X.shape) < 0.5))
    options = {
        "alpha": rng.choice([1, 1e-2, 1e-4]),
        "penalize_intercept": rng.random() < 0.3,
        "standardize": rng.random() < 0.5,
        "tol": rng.choice([1e-2, 1e-5, 1e-8, 1e-10]),
        "cost": (1 - np.eye(class_count)) * (rng.random((class_count, class_count)) + 0.1),
        "priors": dict(enumerate(rng.random(class_count) + 0.1)) if rng.random() < 0.3 else None,
    }
    inputs = {}
    if rng.random() < 0.4:
        inputs["sample_weight"] = rng.integers(0, 4, n_rows).astype(float)
        inputs["sample_weight"][np.unique(y, return_index=True)[1]] = 1.5
    if kind == "multinomial":
        model = minrisk.MultinomialLogistic()
    elif kind == "basis":
        model = minrisk.BasisClassifier(rng.normal(size=(class_count, rng.integers(1, 4))), "logistic")
    elif kind == "margin":
        loss = rng.choice(["squared_hinge", "squared", "exponential", "logistic"])
        model = minrisk.MarginClassifier(str(loss), p=rng.choice([1.5, 2, 3]))
    else:
        model = minrisk.OrdinalLogistic(str(rng.choice(list(DISTRIBUTIONS))))
    if kind == "intervals":  # Each level keeps one exact row.
        is_censored = np.isin(np.arange(n_rows), np.unique(y, return_index=True)[1], invert=True)
        inputs["y_upper"] = np.minimum(y + is_censored * rng.integers(0, 3, n_rows), class_count - 1)
        y = np.maximum(y - is_censored * rng.integers(0, 2, n_rows), 0)
    return SimpleNamespace(model=model.set_params(**options | fixed), X=X, y=y, inputs=inputs)


def make_objective_and_point(case):
    """Return the objective as a function of one vector, and the vector of the fitted attributes."""
    model, y = case.model, case.y
    X = case.X.toarray() if sp.issparse(case.X) else case.X
    weights = case.inputs.get("sample_weight", np.ones(len(X)))
    mean, deviation = np.zeros(X.shape[1]), np.ones(X.shape[1])
    if model.standardize:
        mean = np.average(X, axis=0, weights=weights)
        deviation = np.sqrt(np.average((X - mean) ** 2, axis=0, weights=weights))
        mean = mean * (not sp.issparse(case.X))
    features, shift = (X - mean) / deviation, model.coef_ @ mean
    if isinstance(model, minrisk.OrdinalLogistic):
        intercepts, F = model.thresholds_ - shift, DISTRIBUTIONS[model.link]

        def compute_losses(z, thresholds):
            bounds = np.concatenate([[-np.inf], thresholds, [np.inf]])
            low, high = bounds[y] - z[:, 0], bounds[case.inputs.get("y_upper", y) + 1] - z[:, 0]
            with np.errstate(all="ignore"):
                mass = np.where(low > 0, F.sf(low) - F.sf(high), F.cdf(high) - F.cdf(low))
            return -np.log(np.maximum(mass, 1e-300))

    elif isinstance(model, minrisk.MarginClassifier):
        intercepts = np.diff(model.intercept_) + shift
        factors = np.ones(2) if model.loss == "logistic" else model.cost.sum(axis=1)
        if model.priors and model.loss != "logistic":
            weights = weights * (np.array(list(model.priors.values())) / np.bincount(y, weights))[y]

        def compute_losses(z, intercept):
            return factors[y] * evaluate_margin_loss(model.loss, model.p, (2 * y - 1) * (z[:, 0] + intercept))

    else:
        basis = getattr(model, "basis", np.eye(len(model.classes_)))
        intercepts = model.intercept_ + basis @ shift

        def compute_losses(z, intercepts):
            return -special.log_softmax(z @ basis.T + intercepts, axis=1)[np.arange(len(y)), y]

    def evaluate_objective(vector):
        W, b = vector[: model.coef_.size].reshape(model.coef_.shape), vector[model.coef_.size :]
        penalty = (W**2).sum() + model.penalize_intercept * (b**2).sum()
        return model.alpha / 2 * penalty + np.average(compute_losses(features @ W.T, b), weights=weights)

    return evaluate_objective, np.append(model.coef_ * deviation, intercepts)


def evaluate_margin_loss(name, p, margins):
    if name == "exponential":
        return np.exp(np.minimum(-margins, 500))
    if name == "logistic":
        return np.logaddexp(0, -margins)
    return (np.abs(1 - margins) if name == "squared" else np.maximum(1 - margins, 0)) ** p


def assert_certified(case):
    """Check the reported objective, and that SciPy's BFGS cannot improve on the reported lower bound."""
    result = case.model.fit(case.X, case.y, **case.inputs).result_
    objective, point = make_objective_and_point(case)
    assert (result.status, result.certified) == ("optimal", True)
    assert result.gap <= case.model.tol
    assert abs(objective(point) - result.objective) <= 1e-11
    minimum = optimize.minimize(objective, point, method="BFGS", options={"gtol": 1e-9, "maxiter": 40}).fun
    assert result.objective * (1 - result.gap) <= minimum + 1e-14
