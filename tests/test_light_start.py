"""Loading a linear or tree model and predicting imports no compiler and no plotting library."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import minrisk
from minrisk.learners.feature_stack import FeatureStack
from minrisk.learners.gaussian_process import GaussianProcess
from minrisk.learners.lightgbm import BoostedTrees

HEAVY_MODULES = {"numba", "llvmlite", "matplotlib", "lightgbm", "dask"}
PROGRAM = """
import json, pickle, sys
from pathlib import Path
import minrisk
from minrisk.cli import main

results = {}
for name, inputs in pickle.loads(Path("inputs").read_bytes()).items():
    model = minrisk.load(name)
    results[name] = [model.decision_function(X).tolist() for X in inputs]
    model.predict(inputs[-1])
for name in ("auto", "forest"):
    assert main(["predict", name, "table.csv", "--details", "-o", "output.csv"]) == 0
print(json.dumps({"results": results, "modules": list(sys.modules)}))
"""


def run_program(program, directory):
    return json.loads(subprocess.check_output([sys.executable, "-c", program], cwd=directory))


@pytest.fixture(scope="module")
def data():
    X = np.random.default_rng(0).normal(size=(12_000, 4))
    return X, np.digitize(X[:, 0] + np.sin(9 * X[:, 1]), [-0.6, 0.6])


def test_prediction_without_numba_equals_that_with_it(data, tmp_path):
    X, y = data
    frame = pd.DataFrame(X[:200], columns=list("abcd"))
    table = frame.assign(city=np.array(["Oslo", "Lima"])[y[:200] % 2])
    table.to_csv(tmp_path / "table.csv", index=False)
    unsorted = sp.csr_matrix(X[:50, ::-1])[:, [3, 2, 1, 0]]
    matrices = [X[:1], X[:50].astype(np.float32), X[:50].astype(int), unsorted, X]
    frames = [frame[:1], frame]
    cases = {
        "mord": (minrisk.MORD(), X, matrices),
        "ordinal": (minrisk.OrdinalLogistic(), X, matrices),
        "multinomial": (minrisk.MultinomialLogistic(), X, matrices),
        "search": (minrisk.PathSearchCV(minrisk.OrdinalLogistic(), {"alpha": [1]}, cv=2), X, matrices[:1]),
        "boosted": (minrisk.MinimumCost(BoostedTrees(n_rounds=12)), X, matrices),
        "cumulative": (minrisk.MinimumCost(BoostedTrees(loss="cumulative", n_rounds=12)), X, matrices),
        "derived": (minrisk.MinimumCost(FeatureStack(model=BoostedTrees(n_rounds=5))), X, matrices[:4]),
        "process": (minrisk.MinimumCost(GaussianProcess(rank=20)), X, matrices[:4]),
        "forest": (minrisk.AutoClassifier(models=["forest"], n_jobs=1, time_limit=0.3), frame, frames),
        "auto": (minrisk.AutoClassifier(models=["ordinal-logistic"], n_jobs=1), table, [table[:1], table]),
    }
    for name, (model, X_train, _) in cases.items():
        minrisk.save(model.fit(X_train[:200], y[:200]), tmp_path / name)
    pd.to_pickle({name: inputs for name, (_, _, inputs) in cases.items()}, tmp_path / "inputs")

    output = run_program(PROGRAM, tmp_path)

    assert not HEAVY_MODULES & set(output["modules"])
    assert "numba" in sys.modules
    for name, (model, _, inputs) in cases.items():
        for actual, rows in zip(output["results"][name], inputs, strict=True):
            np.testing.assert_array_equal(actual, model.decision_function(rows), err_msg=name)


def test_only_large_inputs_add_up_to_loading_the_compiler(tmp_path):
    program = """
import json
from minrisk.runtime.jit import should_use_compiled
small = any(should_use_compiled(0.001) for _ in range(10_000))
print(json.dumps([small, *(should_use_compiled(0.4) for _ in range(3))]))
"""
    assert run_program(program, tmp_path) == [False, False, False, True]


def test_show_imports_neither_scikit_learn_nor_pandas(data, tmp_path):
    X, y = data
    minrisk.save(minrisk.OrdinalLogistic().fit(X[:200], y[:200]), tmp_path / "model")
    program = "import sys; from minrisk.cli import main; main(['show', 'model']); print(*sys.modules)"
    words = set(subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True).split())
    assert "Scorecard." in words
    assert not words & {"sklearn", "pandas", "scipy", "pyarrow", *HEAVY_MODULES}


def test_evaluate_imports_neither_the_splitters_nor_the_templates(data, tmp_path):
    X, y = data
    frame = pd.DataFrame(X[:200], columns=list("abcd"))
    frame.assign(grade=y[:200]).to_csv(tmp_path / "table.csv", index=False)
    minrisk.save(minrisk.MinimumCost(minrisk.OrdinalLogistic()).fit(frame, y[:200]), tmp_path / "model")
    arguments = ["evaluate", "model", "table.csv", "--target", "grade"]
    program = f"import sys; from minrisk.cli import main; assert main({arguments}) == 0; print(*sys.modules)"
    words = set(subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True).split())
    assert not words & {"sklearn.model_selection", "jinja2", *HEAVY_MODULES}


def test_a_large_sparse_matrix_has_the_scores_of_its_dense_form(data):
    X, y = data
    model = minrisk.MultinomialLogistic().fit(X[:200], y[:200])
    rows = np.tile(X, (6, 1))
    np.testing.assert_allclose(model.predict_proba(sp.csr_array(rows)), model.predict_proba(rows), atol=1e-12)
