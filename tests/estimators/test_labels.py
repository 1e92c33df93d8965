"""Order, positions, costs, priors and weights, through the estimators."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hinge_reference import make_ordinal_data
from numpy.testing import assert_allclose, assert_array_equal

from minrisk import (
    MORD,
    MSVM,
    SVOR,
    BasisClassifier,
    CrammerSinger,
    OrdinalLogistic,
    PiecewiseMORD,
    RoundedRegression,
    bases,
    costs,
)

X, RANKS = make_ordinal_data(150, 3, 4)
NAMES = np.array(["low", "mid", "high", "top"])
ARROW_LABELS = pa.DictionaryArray.from_arrays(RANKS, NAMES, ordered=True)
ORDERED = [MORD, PiecewiseMORD, RoundedRegression, SVOR]
ASYMMETRIC_COST = np.array([[0, 1, 2, 3], [4, 0, 1, 2], [8, 4, 0, 1], [12, 8, 4, 0.0]])


@pytest.mark.parametrize("model", ORDERED)
def test_text_labels_need_an_order(model):
    with pytest.raises(ValueError, match=r"order=\['high', 'low', 'mid', 'top'\]"):
        model().fit(X, NAMES[RANKS])


@pytest.mark.parametrize("model", ORDERED)
@pytest.mark.parametrize(
    ("y", "order"),
    [
        (NAMES[RANKS], list(NAMES)),
        (pd.Series(pd.Categorical(NAMES[RANKS], NAMES, ordered=True)), None),
        (pl.Series(NAMES[RANKS], dtype=pl.Enum(list(NAMES))), None),
        (ARROW_LABELS, None),
        (pa.chunked_array([ARROW_LABELS[:9], ARROW_LABELS[9:]]), None),
        (pd.Series(pd.arrays.ArrowExtensionArray(ARROW_LABELS)), None),
    ],
)
def test_every_way_to_give_the_order_gives_one_model(model, y, order):
    fitted = model(order=order).fit(X, y)
    assert list(fitted.order_) == list(NAMES)
    assert list(fitted.classes_) == sorted(NAMES)
    assert_array_equal(fitted.predict(X), NAMES[model().fit(X, RANKS + 1).predict(X) - 1])
    assert_array_equal(fitted.classes_[fitted.decision_function(X).argmax(axis=1)], fitted.predict(X))


@pytest.mark.parametrize(
    ("labels", "options", "positions"),
    [
        ([2, 5, 9, 10], {}, [2, 5, 9, 10]),
        ([-3, -1, 0, 1], {}, [-3, -1, 0, 1]),
        ([2, 5, 9, 10], {"positions": "rank"}, [1, 2, 3, 4]),
        ([9, 5, 2, 1], {"order": [9, 5, 2, 1]}, [-9, -5, -2, -1]),
        ([5, 2, 9, 1], {"order": [5, 2, 9, 1]}, [1, 2, 3, 4]),
        ([0.5, 1, 1.5, 3], {"order": [0.5, 1, 1.5, 3]}, [0.5, 1, 1.5, 3]),
        ([1, 2, 3, 99], {"positions": "value"}, [1, 2, 3, 99]),
    ],
)
def test_positions(labels, options, positions):
    model = MORD(**options).fit(X, np.array(labels)[RANKS])
    by_rank = model.class_ranks_.argsort()
    assert_array_equal(model.basis_[by_rank, 0], positions)
    assert_array_equal(model.cost_[by_rank][:, by_rank], np.abs(np.subtract.outer(positions, positions)))


def test_an_integer_categorical_keeps_its_own_order():
    y = pd.Series(pd.Categorical(np.array([5, 2, 9, 1])[RANKS], [5, 2, 9, 1], ordered=True))
    assert_array_equal(MORD().fit(X, y).predict(X), np.array([5, 2, 9, 1])[MORD().fit(X, RANKS).predict(X)])


@pytest.mark.parametrize("model", [*ORDERED, CrammerSinger])
def test_boolean_labels(model):
    predicted = model().fit(X, RANKS > 1).predict(X)
    assert predicted.dtype == bool
    assert_array_equal(predicted, model().fit(X, (RANKS > 1) * 1).predict(X))


@pytest.mark.parametrize("model", [*ORDERED, CrammerSinger])
@pytest.mark.parametrize("absent", [0, 2, 3])
def test_an_absent_level_keeps_its_column_and_is_never_predicted(model, absent):
    kept = absent != RANKS
    options = {"order": [0, 1, 2, 3], "tol": 1e-8, "alpha": 0.1}
    dropped, zero_weighted = model(**options).fit(X[kept], RANKS[kept]), model(**options).fit(X, RANKS, kept)
    assert_allclose(zero_weighted.result_.objective, dropped.result_.objective, rtol=1e-7)
    for fitted in (dropped, zero_weighted):
        scores = fitted.decision_function(100 * X)
        assert np.isfinite(scores).all()
        assert (scores.argmin(axis=1) == absent).all()
        assert fitted.score(X, RANKS) == pytest.approx(-fitted.cost_[RANKS, fitted.predict(X)].mean())


def test_a_level_first_seen_when_scoring_costs_its_distance():
    model = MORD().fit(X[RANKS < 3], RANKS[RANKS < 3])
    assert model.score(X, RANKS) == pytest.approx(-np.abs(model.predict(X) - RANKS).mean())


@pytest.mark.parametrize(
    "cost",
    [
        costs.asymmetric(over=1, under=4),
        lambda true, predicted: max(predicted - true, 4 * (true - predicted)),
        ASYMMETRIC_COST.tolist(),
        pd.DataFrame(ASYMMETRIC_COST, NAMES, NAMES).iloc[::-1, [2, 0, 3, 1]],
        pl.DataFrame({"true": NAMES} | dict(zip(NAMES, ASYMMETRIC_COST.T, strict=True))),
    ],
)
def test_every_form_of_cost_gives_one_model(cost):
    model = MORD(order=list(NAMES), cost=cost).fit(X, NAMES[RANKS])
    expected = MORD(cost=ASYMMETRIC_COST).fit(X, RANKS).predict(X)
    assert_array_equal(model.predict(X), NAMES[expected])
    assert model.score(X, NAMES[RANKS]) == pytest.approx(-ASYMMETRIC_COST[RANKS, expected].mean())


def test_the_diagonal_changes_the_score_and_no_decision():
    baseline, raised = (
        MORD(cost=ASYMMETRIC_COST + extra).fit(X, RANKS) for extra in (0, np.arange(4)[:, None])
    )
    assert_array_equal(baseline.predict(X), raised.predict(X))
    assert raised.score(X, RANKS) == pytest.approx(baseline.score(X, RANKS) - RANKS.mean())


def test_score_is_under_the_priors():
    priors = {0: 0.7, 1: 0.1, 2: 0.1, 3: 0.1}
    model = MORD(priors=priors).fit(X, RANKS)
    errors = np.abs(model.predict(X) - RANKS)
    assert model.score(X, RANKS) == pytest.approx(
        -sum(p * errors[k == RANKS].mean() for k, p in priors.items())
    )
    assert (model.predict(X) == 0).sum() > (MORD().fit(X, RANKS).predict(X) == 0).sum()


@pytest.mark.parametrize("model", [MORD, PiecewiseMORD, CrammerSinger, RoundedRegression, SVOR])
def test_default_avoids_a_high_cost_error(model):
    noise = np.random.default_rng(0).normal(size=(500, 1))
    y = np.where(np.arange(500) % 10 < 3, "bad", "good")
    fitted = model(order=["good", "bad"], cost=[[0, 1], [100, 0]]).fit(noise, y)
    assert set(fitted.predict(noise)) == {"bad"}


@pytest.mark.parametrize("model", [MORD, OrdinalLogistic, MSVM])
@pytest.mark.parametrize("scale", [1 / 150, 1e-12, 12345.678])
def test_scale_of_weights_that_are_not_integers_is_irrelevant(model, scale):
    for weights in (np.ones(150), np.random.default_rng(0).uniform(0.5, 2, 150)):
        expected = model().fit(X, RANKS, weights)
        actual = model().fit(X, RANKS, scale * weights)
        assert actual.alpha_ == pytest.approx(expected.alpha_)
        assert_array_equal(actual.predict(X), expected.predict(X))


def test_weights_that_are_integers_to_within_rounding_are_repeats():
    counts = np.random.default_rng(0).integers(0, 50, 150)
    expected = MORD().fit(X.repeat(counts, axis=0), RANKS.repeat(counts)).alpha_
    assert MORD().fit(X, RANKS, counts / counts.sum() * counts.sum()).alpha_ == pytest.approx(expected)


def test_sample_cost_that_repeats_the_matrix_gives_its_model():
    by_row = pd.DataFrame(ASYMMETRIC_COST[RANKS], columns=NAMES)[sorted(NAMES)]
    first = MORD(order=list(NAMES), tol=1e-8).fit(X, NAMES[RANKS], sample_cost=by_row)
    second = MORD(cost=ASYMMETRIC_COST, tol=1e-8).fit(X, RANKS)
    assert first.rescale_ == second.rescale_
    assert_allclose(first.result_.objective, second.result_.objective, rtol=1e-7)


@pytest.mark.parametrize(
    ("count", "cuts"), [(2, [1, 10]), (3, [1, 5, 10]), (4, [1, 4, 7, 10]), (50, range(1, 11))]
)
def test_counts_of_cuts(count, cuts):
    features, ranks = make_ordinal_data(100, 2, 10)
    model = PiecewiseMORD(count).fit(features, ranks + 1)
    assert list(model.cuts_) == list(cuts)
    assert_allclose(model.basis_ @ model.cuts_, np.arange(1, 11))


def test_a_basis_frame_is_matched_by_label():
    frame = pd.DataFrame({"slope": [4.0, 3, 2, 1]}, index=NAMES[::-1])
    custom = BasisClassifier(frame, rescale="margin").fit(X, NAMES[RANKS])
    named = BasisClassifier("ordinal", order=list(NAMES), cost="zero_one", rescale="margin").fit(
        X, NAMES[RANKS]
    )
    assert custom.result_.objective == pytest.approx(named.result_.objective, rel=2e-3)
    assert_array_equal(custom.basis_, named.basis_)
    assert BasisClassifier(bases.piecewise(3)).fit(X, RANKS).cost_[0, 3] == 3


@pytest.mark.parametrize(
    ("model", "y", "inputs", "message"),
    [
        (MORD(), np.where(RANKS == 3, np.nan, RANKS), {}, "missing label"),
        (CrammerSinger(), [None, *NAMES[RANKS[1:]]], {}, "missing label.*row 0"),
        (CrammerSinger(), pd.Series([pd.NA, *RANKS[1:]], dtype="Int64"), {}, "missing label"),
        (CrammerSinger(), ["a", *RANKS[1:].tolist()], {}, "only numbers or only text"),
        (MORD(), np.ones(150), {}, "one class"),
        (MORD(), RANKS[1:], {}, "150 rows.*149"),
        (MORD(), RANKS / 2, {}, "half stars"),
        (MORD(), np.where(RANKS == 3, 99, RANKS), {}, "between levels 2 and 99"),
        (MORD(order=[0, 1, 2]), RANKS, {}, r"holds \[3\], not in order"),
        (MORD(order=[0, 1, 1, 2, 3]), RANKS, {}, "twice"),
        (MORD(order=range(2000)), RANKS, {}, "limit is 1,000"),
        (MORD(cost=np.ones((3, 3))), RANKS, {}, r"shape \(3, 3\)"),
        (MORD(cost="abs"), RANKS, {}, "Unknown cost"),
        (MORD(cost=np.zeros((4, 4))), RANKS, {}, "free"),
        (MORD(cost=ASYMMETRIC_COST + 2 * np.eye(4)), RANKS, {}, "mistaking 0 for 1.*less than the correct"),
        (MORD(cost=ASYMMETRIC_COST * np.nan), RANKS, {}, "NaN"),
        (CrammerSinger(cost=ASYMMETRIC_COST), NAMES[RANKS], {}, "ambiguous"),
        (CrammerSinger(cost=pd.DataFrame(ASYMMETRIC_COST)), NAMES[RANKS], {}, "lack the labels"),
        (MORD(), RANKS, {"sample_weight": -np.ones(150)}, "negative"),
        (MORD(), RANKS, {"sample_weight": np.zeros(150)}, "zero"),
        (MORD(), RANKS, {"sample_cost": ASYMMETRIC_COST}, "sample_cost has 4 rows"),
        (MORD(priors={0: 0.5, 1: 0.5}), RANKS, {}, r"no proportion for \[2, 3\]"),
        (
            MORD(order=range(5), priors=dict.fromkeys(range(5), 0.2)),
            RANKS,
            {},
            r"positive proportion to \[4\]",
        ),
        (PiecewiseMORD([0, 1.5, 3]), RANKS, {}, r"cuts holds \[1.5\]"),
        (PiecewiseMORD([1, 3]), RANKS, {}, "lowest and the highest"),
        (SVOR(cost=ASYMMETRIC_COST[:, [0, 1, 3, 2]][[0, 1, 3, 2]]), RANKS, {}, "V-shaped.*0 for 3"),
        (RoundedRegression(), RANKS + 2**40, {}, "Subtract a constant"),
        (MORD(alpha=-1), RANKS, {}, "alpha"),
        (MORD(tol=0), RANKS, {}, "tol"),
        (MORD(solver="fast"), RANKS, {}, "solver"),
        (MORD(rescale="both"), RANKS, {}, "rescale"),
    ],
)
def test_bad_input_names_its_cause(model, y, inputs, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y, **inputs)
    assert not hasattr(model, "classes_")
