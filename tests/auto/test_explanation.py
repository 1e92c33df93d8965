from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import minrisk


def make_baseline_row(X):
    """Return the lower medians and the modes."""
    return {
        name: column.quantile(0.5, "lower") if column.dtype.kind in "fiM" else column.mode()[0]
        for name, column in X.items()
    }


def compute_advantages(model, row, others):
    """Return the advantage of the two best actions of the dict `row`, on each of the dicts `others`."""
    scores = model.decision_function([row, *others])
    second, first = np.argsort(scores[0])[-2:]
    return scores[1:, first] - scores[1:, second]


def get_contributions(model, X):
    return model.explain(X, top_k=None).pivot(index="row", columns="column", values="contribution")


@pytest.fixture(scope="module")
def table(make_ordinal_table):
    X, y = make_ordinal_table(151)
    extra = np.random.default_rng(5).normal(size=(151, 3))
    return X.drop(columns="tree_id").assign(a=extra[:, 0], b=extra[:, 1], c=extra[:, 2]), y


@pytest.mark.parametrize(
    "families",
    [
        ["ordinal-logistic"],
        ["multinomial-logistic"],
        ["mord"],
        ["kernel-svor"],
        ["gaussian-process"],
        ["interaction-lightgbm"],
        ["forest", "ordinal-logistic"],
    ],
)
def test_contributions_sum_to_the_advantage_over_the_baseline(
    families, table, make_classifier, grades, tmp_path
):
    X, y = table
    model = make_classifier(grades, models=families, cv=2).fit(X, y)
    minrisk.save(model, tmp_path / "model")
    contributions = get_contributions(minrisk.load(tmp_path / "model"), X[:12])
    for index, row in enumerate(X[:12].to_dict("records")):
        on_row, on_baseline = compute_advantages(model, row, [row, make_baseline_row(X)])
        assert contributions.loc[index].sum() == pytest.approx(on_row - on_baseline, abs=1e-9)
    np.testing.assert_allclose(get_contributions(model, X[7:8]).loc[0], contributions.loc[7], atol=1e-8)
    assert set(contributions.abs().mean().nlargest(2).index) == {"size", "soil"}


def test_linear_contributions_are_integrated_gradients(make_classifier):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(201, 3)), columns=list("abc"))
    y = (X.to_numpy() + 0.5 * rng.normal(size=X.shape)).argmax(axis=1)
    baseline = X.median()
    for family in "ordinal-logistic", "multinomial-logistic", "crammer-singer":
        model = make_classifier(models=[family], cv=2).fit(X, y)
        row = X.loc[3]
        path = pd.DataFrame(
            baseline.to_numpy() + np.outer(np.arange(0.5, 400) / 400, row - baseline), columns=X.columns
        )
        for name, actual in get_contributions(model, X[3:4]).loc[0].items():
            above, below = (
                compute_advantages(
                    model, dict(row), path.assign(**{name: path[name] + step}).to_dict("records")
                )
                for step in (1e-4, -1e-4)
            )
            assert actual == pytest.approx((above - below).mean() / 2e-4 * (row - baseline)[name], abs=1e-4)


def test_tree_contributions_are_shapley_values(table, make_classifier, grades):
    X, y = table[0][["size", "soil", "a"]], table[1]
    model = make_classifier(grades, models=["lightgbm"], cv=2).fit(X, y)
    baseline = make_baseline_row(X)
    for index, row in enumerate(X[:4].to_dict("records")):
        expected = pd.Series(0.0, X.columns)
        for order in permutations(X.columns):
            path = [baseline | {name: row[name] for name in order[:count]} for count in range(4)]
            expected[list(order)] += np.diff(compute_advantages(model, row, path)) / 6
        np.testing.assert_allclose(
            get_contributions(model, X[:4]).loc[index, X.columns], expected, atol=1e-12
        )


def test_frame_lists_the_largest_contributions_with_their_cells(table, make_classifier, grades):
    X, y = table
    model = make_classifier(grades, models=["ordinal-logistic"], cv=2).fit(X, y)
    rows = X[20:25][X.columns[::-1]]
    reasons = model.explain(rows)
    assert list(reasons.columns) == ["row", "column", "value", "contribution"]
    assert reasons["row"].tolist() == np.repeat(range(5), 3).tolist()
    largest = -np.sort(-get_contributions(model, rows).abs().to_numpy())[:, :3]
    np.testing.assert_array_equal(reasons["contribution"].abs(), largest.ravel())
    for row, column, value, _ in reasons.itertuples(index=False):
        assert value is None if pd.isna(rows[column].iloc[row]) else value == rows[column].iloc[row]
    assert model.explain(X[:0]).shape == (0, 4)
    with pytest.raises(ValueError, match="top_k must be a positive integer"):
        model.explain(rows, top_k=0)


def test_row_costs_are_those_of_the_explained_row(make_classifier):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"risk": rng.normal(size=201), "amount": rng.uniform(50, 900, 201)})
    y = np.where(rng.logistic(size=201) < 2 * X["risk"], "bad", "good")
    cost = pd.DataFrame({"approve": [0, "0.6*amount"], "decline": [90, 0]}, index=["good", "bad"])
    model = make_classifier(cost=cost, models=["multinomial-logistic"], cv=2).fit(X, y)
    bad, baseline_bad = model.predict_proba(X)[:, 0], model.predict_proba(make_baseline_row(X))[0, 0]
    signs = np.where(model.predict(X) == "decline", 1, -1)
    expected = signs * (bad - baseline_bad) * (0.6 * X["amount"] + 90)
    np.testing.assert_allclose(get_contributions(model, X).sum(axis=1), expected, atol=1e-9)


@pytest.mark.parametrize("family", ["multinomial-logistic", "lightgbm"])
def test_text_is_one_column_and_a_sparse_matrix_is_many(family, make_classifier):
    rng = np.random.default_rng(0)
    y = np.arange(80) % 2 == 0
    reviews = [f"order {index} was {'great' if label else 'awful'} today" for index, label in enumerate(y)]
    X = pd.DataFrame({"review": reviews, "price": rng.normal(size=80)})
    reasons = make_classifier(models=[family], cv=2).fit(X, y).explain(X[:2], top_k=None)
    assert set(reasons["column"]) == {"review", "price"}
    assert reasons.loc[reasons["contribution"].idxmax(), "value"] in reviews
    matrix = sp.hstack(
        [sp.random_array((80, 900), density=0.01, rng=rng), sp.csr_array(y[:, None] * 7.0)]
    ).tocsr()
    reasons = make_classifier(models=[family], cv=2).fit(matrix, y).explain(matrix[:1], top_k=1)
    assert reasons[["column", "value"]].to_numpy().tolist() == [["x900", 7.0]]
