"""Dask collections with no cluster: input validation, and lazy predictions."""

import subprocess
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scale_data import assert_same_optimum, make_ordinal_matrix, partition_rows
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import minrisk

X, y = make_ordinal_matrix(1200)
PARTS = partition_rows(X, (0, 500, 1, 699))
FRAME = pd.DataFrame(X).add_prefix("x")


@pytest.mark.parametrize("seed", range(6))
def test_any_partitioning_of_rows_labels_and_weights_gives_one_optimum(seed):
    rng = np.random.default_rng(seed)

    def draw_sizes():
        return tuple(np.diff([0, *np.sort(rng.integers(0, 13, 5)) * 100, len(y)]).tolist())

    weights = rng.integers(0, 3, len(y)) * (y != seed)
    model = [minrisk.MORD(n_jobs=2), minrisk.OrdinalLogistic()][seed % 2]
    fitted = clone(model).fit(
        partition_rows(X, draw_sizes()),
        da.from_array(y, (draw_sizes(),)),
        da.from_array(weights, (draw_sizes(),)),
    )
    assert_same_optimum(fitted, model.fit(X, y, weights), X)


@pytest.mark.parametrize("options", [{}, {"kernel": "rbf", "rank": 20}])
def test_the_scale_of_fractional_weights_has_no_effect(options):
    model = minrisk.MultinomialLogistic(**options)
    expected = clone(model).fit(PARTS, y)
    actual = clone(model).fit(PARTS, y, da.full(len(y), 1 / len(y), chunks=500))
    assert actual.alpha_ == pytest.approx(expected.alpha_)
    np.testing.assert_allclose(actual.predict_proba(X), expected.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("numeric_column_count", [0, 2])
def test_sparse_partitions_are_scaled_as_in_memory(numeric_column_count):
    one_hot = np.eye(60)[10 * y + np.arange(len(y)) % 20]
    rows = np.column_stack([1e3 * X[:, :numeric_column_count], one_hot])
    fitted = minrisk.OrdinalLogistic().fit(partition_rows(rows, (500, 700)).map_blocks(sp.csr_array), y)
    assert_same_optimum(fitted, minrisk.OrdinalLogistic().fit(sp.csr_array(rows), y), rows)


def test_each_partition_is_computed_once():
    computed = []
    parts = da.from_array(X, (400, -1)).map_blocks(lambda part: computed.append(1) or part, meta=X[:0])
    minrisk.MORD().fit(parts, y)
    assert len(computed) == 3


def test_partitions_of_unknown_length_with_text_labels():
    frame = FRAME.assign(grade=np.array(list("edcba"))[y])
    kept, parts = frame[frame.x0 > 0], dd.from_pandas(frame, 4)
    parts, model = parts[parts.x0 > 0], minrisk.SVOR(order=list("edcba"))
    fitted = clone(model).fit(parts.drop(columns="grade").values, parts["grade"])
    rows = kept.drop(columns="grade").to_numpy()
    assert_same_optimum(fitted, model.fit(rows, kept["grade"]), rows)


@pytest.mark.parametrize("weight", [1.0, 0.5])
def test_standard_errors_of_interval_labels(weight):
    rows, labels = np.repeat(X, 2, axis=0), np.repeat(y, 2)  # Weights of 0.5 then sum to integers.
    upper, weights = np.minimum(labels + (rows[:, 0] > 2), 4), np.full(len(labels), weight)
    model = minrisk.OrdinalLogistic(alpha=0)
    fitted = clone(model).fit(da.from_array(rows, (600, -1)), labels, weights, da.from_array(upper, 700))
    model.fit(rows, labels, weights, upper)
    np.testing.assert_allclose(fitted.standard_errors_, model.standard_errors_, rtol=1e-6)
    assert fitted.bic_ == pytest.approx(model.bic_)


def test_a_kernel_small_enough_to_be_exact_is_the_in_memory_fit():
    fitted = minrisk.SVOR(kernel="rbf").fit(dd.from_pandas(FRAME[:300], 3), y[:300])
    expected = minrisk.SVOR(kernel="rbf").fit(FRAME[:300], y[:300])
    np.testing.assert_allclose(fitted.decision_function(FRAME), expected.decision_function(FRAME), atol=1e-6)
    assert list(fitted.feature_names_in_) == list(FRAME.columns)


def replace_value(values, row, value):
    return da.from_array(np.where(np.arange(len(values)) == row, value, values), 400)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": y[1:]}, "X has 1200 rows, but y has 1199 labels"),
        ({"y": da.from_array(y[1:], 300)}, "X has 1200 rows, but y has 1199 labels"),
        ({"y": None}, "requires y to be passed"),
        ({"y": replace_value(y, 700, np.nan)}, "missing label .* row 199.* starts at row 501"),
        ({"y": da.from_array(X[:, 0], 600)}, "continuous"),
        ({"y": da.zeros(1200)}, "Only one class"),
        ({"sample_weight": replace_value(y, 3, -1)}, "not negative, but is -1.0 in row 3"),
        ({"sample_weight": da.zeros(1200)}, "zero in every row"),
        (
            {"y_upper": replace_value(y, 700 + y[700:].argmax(), 0)},
            f"row {700 + y[700:].argmax()} runs from 4",
        ),
        ({"X": PARTS[:, 0]}, "two dimensions"),
        ({"X": PARTS[:0]}, "no rows"),
        ({"X": dd.from_pandas(FRAME.assign(town="Oslo"), 2)}, r"\['town'\] of X do not hold numbers"),
    ],
)
def test_invalid_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        minrisk.OrdinalLogistic().fit(**{"X": PARTS, "y": y} | arguments)


def test_options_that_need_the_rows_in_memory_are_rejected():
    with pytest.raises(ValueError, match="sample_cost needs X in memory"):
        minrisk.MORD().fit(PARTS, y, sample_cost=np.ones((len(y), 5)))
    with pytest.raises(ValueError, match="With Dask, solver must be"):
        minrisk.MORD(solver="coordinate").fit(PARTS, y)


@pytest.mark.parametrize(
    "model", [minrisk.MORD(), minrisk.MSVM(rank=30), minrisk.OrdinalLogistic()], ids=repr
)
def test_predictions_are_lazy_and_equal(model):
    model = clone(model).set_params(order=list("edcba")).fit(FRAME, np.array(list("edcba"))[y])
    frame = FRAME.set_axis(FRAME.index * 2)
    methods = ["predict", "decision_function", "predict_proba", "predict_cost"]
    for method in (getattr(model, name) for name in methods if hasattr(model, name)):
        with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed eagerly")):
            array, table = method(PARTS), method(dd.from_pandas(frame, 3).query("x0 > -99"))
        expected = method(X)
        assert array.shape == expected.shape
        compare = np.testing.assert_array_equal if expected.ndim == 1 else np.testing.assert_allclose
        compare(array.compute(), expected)
        compare(table.compute().to_numpy(), expected)
        assert table.compute().index.equals(frame.index)


def test_lazy_frames_are_labeled_by_class_or_by_action():
    cost = pd.DataFrame([[0, 1, 0.2], [1, 0, 0.2]], ["high", "low"], ["high", "low", "refer"])
    model = minrisk.MultinomialLogistic(cost=cost).fit(FRAME, np.where(y > 2, "high", "low"))
    frame = dd.from_pandas(FRAME, 2)
    assert list(model.predict_proba(frame).compute().columns) == ["high", "low"]
    expected = pd.DataFrame(model.predict_cost(FRAME), columns=model.actions_)
    pd.testing.assert_frame_equal(model.predict_cost(frame).compute(), expected, check_column_type=False)


def test_a_lazy_prediction_validates_immediately_and_ignores_a_refit():
    with pytest.raises(NotFittedError):
        minrisk.MORD().predict(PARTS)
    model = minrisk.MORD().fit(X, y)
    with pytest.raises(ValueError, match="X has 5 features"):
        model.predict(PARTS[:, 1:])
    lazy, expected = model.predict(PARTS), model.predict(X)
    assert model.score(PARTS, da.from_array(y, 100)) == model.score(X, y)
    model.fit(X, 4 - y)
    np.testing.assert_array_equal(lazy.compute(), expected)


def test_a_missing_extra_names_the_command_that_installs_it():
    script = "import sys; sys.modules['distributed'] = None; import minrisk.distributed"
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert 'pip install "minrisk[dask]"' in process.stderr


def test_importing_the_package_changes_no_global_option():
    script = """
import pandas as pd
pd.set_option("compute.use_numexpr", True)
import minrisk.distributed.prediction, minrisk.distributed.preparation
assert pd.get_option("compute.use_numexpr")
"""
    subprocess.run([sys.executable, "-c", script], check=True)
