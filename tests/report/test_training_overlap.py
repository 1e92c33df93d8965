import hashlib

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import minrisk
from minrisk import MORD, AutoClassifier, MinimumCost, OrdinalLogistic, PathSearchCV
from minrisk.report import assess
from minrisk.report.training_overlap import measure_overlap
from minrisk.targets.training_sketch import MAX_SKETCH_ROWS, hash_rows, sketch_matrix

ESTIMATORS = {
    "convex": OrdinalLogistic(),
    "pipeline": make_pipeline(StandardScaler(), MORD()),
    "search": PathSearchCV(OrdinalLogistic(), {"alpha": [0.01, 1]}, cv=2),
    "minimum cost": MinimumCost(OrdinalLogistic()),
    "minimum cost of another library": MinimumCost(LogisticRegression()),
    "auto": AutoClassifier(models=["ordinal-logistic"], n_jobs=1, time_limit=5),
}


def find_overlap(model, X, y):
    return assess(model, y, model.predict(X), X=X).training_overlap


def measure_rows(training_rows, rows):
    """Return the overlap of two arrays whose last column is the class."""
    sketch = sketch_matrix(training_rows[:, :-1], training_rows[:, -1])
    return measure_overlap(sketch, hash_rows(rows[:, :-1]), rows[:, -1])


def make_repeating_rows(row_count, pattern_count, rng):
    patterns = rng.choice(pattern_count, row_count, p=rng.dirichlet(np.ones(pattern_count)))
    return np.c_[divmod(patterns, 7)[0], patterns % 7, (patterns + rng.binomial(4, 0.5, row_count)) % 7]


@pytest.mark.parametrize("name", ESTIMATORS)
def test_training_rows_are_recognized_in_any_order(dataset, held_out, name):
    X, y = dataset
    model = ESTIMATORS[name].fit(X, y)
    rows = np.random.default_rng(0).permutation(600)
    assert find_overlap(model, X[rows], y[rows]) == (True, 1)
    assert find_overlap(model, X[rows[:20]], y[rows[:20]]) == (True, 1)
    mixed = (np.concatenate([old[rows[:60]], new[:240]]) for old, new in zip(dataset, held_out, strict=True))
    assert find_overlap(model, *mixed) == (True, pytest.approx(0.2))
    assert find_overlap(model, *held_out) == (False, None)


def test_a_saved_model_recognizes_a_file_with_other_columns(dataset, tmp_path):
    X, y = dataset
    frame = pd.DataFrame(
        {"a": X[:, 0], "b": np.where(y > 0, X[:, 1], np.nan), "c": np.where(X[:, 2] > 0, "u", "v")}
    )
    minrisk.save(ESTIMATORS["auto"].fit(frame, y), tmp_path / "model")
    frame[["c", "b", "a"]].assign(extra=1).to_csv(tmp_path / "rows.csv", index=False)
    text = pd.read_csv(tmp_path / "rows.csv", dtype=str)
    assert find_overlap(minrisk.load(tmp_path / "model"), text, y) == (True, 1)


def test_text_cells_are_hashed_for_another_librarys_pipeline(dataset, held_out):
    frame, new_frame = (pd.DataFrame(X.round().astype(str)) for X, _ in (dataset, held_out))
    model = MinimumCost(make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression()))
    model.fit(frame, dataset[1])
    assert find_overlap(model, frame[:300], dataset[1][:300]).is_detected
    assert not find_overlap(model, new_frame, held_out[1]).is_detected


def test_a_frozen_model_recognizes_its_training_and_its_calibration_rows(dataset, held_out, model):
    X, y = held_out
    calibrated = MinimumCost(FrozenEstimator(model), calibration="temperature").fit(X[:300], y[:300])
    assert find_overlap(calibrated, *dataset).is_detected
    assert find_overlap(calibrated, X[:300], y[:300]).is_detected
    assert not find_overlap(calibrated, X[300:], y[300:]).is_detected


def test_rows_without_weight_are_not_training_rows(dataset):
    X, y = dataset
    model = OrdinalLogistic().fit(X, y, np.arange(600) < 300)
    assert not find_overlap(model, X[300:], y[300:]).is_detected


def test_a_model_without_a_sketch_is_not_tested(dataset):
    model = OrdinalLogistic().fit(*dataset)
    del model.training_sketch_  # as in a version 1 file
    assert find_overlap(model, *dataset) is None


@pytest.mark.parametrize(("row_count", "pattern_count"), [(1000, 2), (1000, 40), (1000, 2000), (12_000, 500)])
def test_natural_repeats_are_not_training_rows(row_count, pattern_count):
    for seed in range(15):
        rows = make_repeating_rows(row_count, pattern_count, np.random.default_rng(seed))
        training, new = train_test_split(rows, test_size=0.5, random_state=seed, stratify=rows[:, -1] > 2)
        assert not measure_rows(training[np.lexsort(training.T)], new).is_detected


def test_training_rows_are_recognized_among_natural_repeats():
    training, new = np.split(make_repeating_rows(1000, 90, np.random.default_rng(0)), [750])
    assert measure_rows(training, training[:250]).is_detected
    assert measure_rows(training, np.r_[training, new]).is_detected


def test_a_large_table_is_recognized_from_a_sample():
    rows = np.c_[np.arange(50_000), np.arange(50_000) % 3]
    assert len(sketch_matrix(rows[:, :1], rows[:, 1]).hashes) == MAX_SKETCH_ROWS
    assert measure_rows(rows[:40_000], rows[30_000:]) == (True, pytest.approx(0.5, abs=0.05))


def test_hashes_are_those_of_stored_models_for_dense_and_sparse_rows():
    multipliers = np.frombuffer(hashlib.shake_128(b"minrisk").digest(16), "<u8").tolist()
    expected = (0x3F800000 * multipliers[0] + 0x40000000 * multipliers[1]) % 2**64 >> 32
    matrix = np.array([[1.0, 2.0], [0.0, 0.0], [1 + 1e-15, 2 - 1e-15]])
    assert hash_rows(matrix).tolist() == hash_rows(sp.csr_array(matrix)).tolist() == [expected, 0, expected]


def test_a_formula_model_recognizes_its_rows_in_any_column_order(dataset, held_out):
    frame, new_frame = (pd.DataFrame(X, columns=list("abcd")).assign(y=y) for X, y in (dataset, held_out))
    model = minrisk.CumulativeLinkModel("y ~ a + c").fit(frame)
    assert find_overlap(model, frame[["c", "d", "a"]], frame["y"]) == (True, 1)
    assert find_overlap(model, new_frame, new_frame["y"]) == (False, None)
