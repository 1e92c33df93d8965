import numpy as np
import pandas as pd
import pytest

import minrisk

SIGNS = {"income": -1, "debt": 1, "opened": 1}


def make_applicants(row_count, level_count, seed):
    """Return a table on which an unconstrained model breaks each of SIGNS somewhere."""
    rng = np.random.default_rng(seed)
    income, debt, other = rng.normal(size=(3, row_count))
    days = rng.integers(0, 1500, row_count)
    latent = -income + np.sin(3 * income) - 0.5 * debt + 2 * (other**2 > 0.5) + np.sin(days / 58.13)
    linear = rng.normal(size=(row_count, 10))
    latent += 0.7 * linear.sum(axis=1) + 0.5 * rng.normal(size=row_count)
    income[:3] = [np.nan, 1e9, -1e9]
    X = pd.DataFrame(
        {"income": income, "debt": debt, "other": other} | dict(zip("abcdefghij", linear.T, strict=True))
    )
    X["opened"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    return X, np.digitize(latent, np.quantile(latent, np.linspace(0, 1, level_count + 1)[1:-1]))


def compute_violation(model, X, name):
    """Return the largest change of any P(level >= k) against the column's sign, along a grid."""
    grid = np.r_[-1e12, -50, np.linspace(-4, 4, 76), 50, 1e12]
    if name == "opened":
        grid = pd.date_range("2019-01-01", periods=80, freq="31D").to_numpy()
    rows = X.loc[X.index.repeat(len(grid))].assign(**{name: np.tile(grid, len(X))})
    tails = model.predict_proba(rows)[:, ::-1].cumsum(axis=1).reshape(len(X), len(grid), -1)
    return (-SIGNS[name] * np.diff(tails, axis=1)).max()


@pytest.mark.parametrize(("level_count", "seed"), [(2, 0), (3, 1), (6, 2)])
def test_the_blend_is_monotone_under_any_priors(level_count, seed, make_classifier, tmp_path):
    X, y = make_applicants(400, level_count, seed)
    model = make_classifier(list(range(level_count)), monotonic_cst=SIGNS, cv=2).fit(X, y)
    assert model.family_ == "blend"
    assert len(model.leaderboard_) == 4
    assert -model.score(X, y) < 0.7 * model.leaderboard_["cost"].max()
    minrisk.save(model, tmp_path / "model")
    priors = dict(enumerate(np.random.default_rng(seed).dirichlet(np.ones(level_count))))
    for variant in model, minrisk.load(tmp_path / "model").with_priors(priors):
        for name in SIGNS:
            assert compute_violation(variant, X[:30], name) < 1e-12


def test_an_unconstrained_model_violates_the_signs(make_classifier):
    X, y = make_applicants(400, 3, 1)
    model = make_classifier([0, 1, 2], models=["ordinal-lightgbm"], cv=2).fit(X, y)
    assert min(compute_violation(model, X[:30], name) for name in SIGNS) > 0.01


@pytest.mark.parametrize("family", ["ordinal-logistic", "multinomial-logistic", "lightgbm"])
def test_a_sign_that_the_data_contradicts_gives_no_effect(family, make_classifier):
    X = np.random.default_rng(0).normal(size=(100, 1))
    model = make_classifier(models=[family], monotonic_cst={0: -1}, cv=2).fit(X, X[:, 0] > 0)
    assert np.ptp(model.predict_proba(X)[:, 1]) == 0


def test_trees_with_text_are_monotone(make_classifier):
    X, y = make_applicants(150, 3, 0)
    X["remark"] = [f"level {level} in row {index}" for index, level in enumerate(y)]
    model = make_classifier([0, 1, 2], models=["ordinal-lightgbm"], monotonic_cst=SIGNS, cv=2)
    model.fit(X[X.columns[::-1]], np.roll(y, 1))
    assert max(compute_violation(model, X[:10], name) for name in SIGNS) < 1e-12


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"monotonic_cst": {"size": 2}}, "must map column names to 1, -1 or 0"),
        ({"monotonic_cst": [1, 0, 0, 0]}, "must map column names"),
        ({"monotonic_cst": {"girth": 1}}, "names 'girth', but the columns"),
        ({"monotonic_cst": {"soil": 1}}, "'soil' has the kind 'category'"),
        ({"monotonic_cst": {"size": 1, "Size": -1}}, "both increasing and decreasing"),
        ({"monotonic_cst": {"size": 1}, "order": None}, "needs ordered labels"),
        ({"monotonic_cst": {"size": 1}, "models": ["forest", "lightgbm"]}, "cannot guarantee monotonic_cst"),
    ],
)
def test_invalid_constraints(parameters, message, make_classifier, make_ordinal_table, grades):
    with pytest.raises(ValueError, match=message):
        make_classifier(**{"order": grades} | parameters).fit(*make_ordinal_table(60))
