"""The time to serve a linear model, beside a scikit-learn pipeline that joblib saved."""

import compileall
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import onnxruntime
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import minrisk
from benchmarks.comparison import Comparison
from benchmarks.datasets import make_ordinal_dataset
from benchmarks.timing import measure_interleaved
from minrisk import AutoClassifier, export

ROW_COUNT = 300
PEER = "joblib pipeline"
MINRISK_PROGRAM = "import minrisk; print(minrisk.load('model').predict({row!r}))"
PEER_PROGRAM = "import joblib, pandas; print(joblib.load('peer').predict(pandas.DataFrame([{row!r}])))"
ONNX_PROGRAM = """
import onnxruntime
inputs = {{name: [[value]] for name, value in {row!r}.items()}}
print(onnxruntime.InferenceSession("model.onnx").run(["prediction"], inputs)[0])
"""


def fit_models(number_count: int, category_count: int) -> tuple[AutoClassifier, Pipeline, pd.DataFrame]:
    """Return a linear model, a pipeline with the same encoding, and one row."""
    X, y = make_ordinal_dataset(ROW_COUNT, number_count, 3, noise=0.5)
    table = pd.DataFrame(X).add_prefix("number_")
    number_names = list(table.columns)
    category_names = [f"category_{index}" for index in range(category_count)]
    rng = np.random.default_rng(0)
    for name in category_names:
        table[name] = rng.choice(["north", "south", "east", "west"], ROW_COUNT)
    model = AutoClassifier(models=["multinomial-logistic"], time_limit=3, verbose=False).fit(table, y)
    encoder = make_pipeline(SimpleImputer(), StandardScaler())
    if category_names:
        encoder = make_column_transformer(
            (encoder, number_names), (OneHotEncoder(handle_unknown="ignore"), category_names)
        )
    return model, make_pipeline(encoder, LogisticRegression()).fit(table, y), table[:1]


def run_python(directory: Path, *arguments: str) -> None:
    subprocess.run([sys.executable, *arguments], cwd=directory, check=True, stdout=subprocess.DEVNULL)


def compare_new_processes(
    model: AutoClassifier, peer: Pipeline, row: pd.DataFrame, repeat_count: int
) -> list[Comparison]:
    compileall.compile_dir(Path(minrisk.__file__).parent, quiet=1)  # as pip does at installation
    record = row.to_dict("records")[0]
    commands = [
        *(("-c", program.format(row=record)) for program in (MINRISK_PROGRAM, ONNX_PROGRAM, PEER_PROGRAM)),
        ("-m", "minrisk", "show", "model"),
        ("-c", "import joblib; print(joblib.load('peer'))"),
    ]
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        minrisk.save(model, directory / "model")
        (directory / "model.onnx").write_bytes(export.to_onnx(model).SerializeToString())
        joblib.dump(peer, directory / "peer")
        jobs = [partial(run_python, directory, *command) for command in commands]
        runs = measure_interleaved(jobs, max_repeats=repeat_count, time_budget=45)
    minrisk_seconds, onnx_seconds, peer_seconds, show_seconds, print_seconds = (run.seconds for run in runs)
    return [
        Comparison("new process, one row", PEER, minrisk_seconds, peer_seconds),
        Comparison("new process, one row, ONNX graph", PEER, onnx_seconds, peer_seconds),
        Comparison("minrisk show", "load and print the pipeline", show_seconds, print_seconds),
    ]


def compare_warm_process(model: AutoClassifier, peer: Pipeline, row: pd.DataFrame) -> list[Comparison]:
    session = onnxruntime.InferenceSession(export.to_onnx(model).SerializeToString())
    inputs = {name: row[name].to_numpy()[:, None] for name in row}
    if session.run(["prediction"], inputs)[0].tolist() != model.predict(row).tolist():
        raise RuntimeError("The graph and the model predict differently.")
    jobs = [partial(model.predict, row), partial(session.run, None, inputs), partial(peer.predict, row)]
    minrisk_seconds, onnx_seconds, peer_seconds = (
        run.seconds for run in measure_interleaved(jobs, max_repeats=20)
    )
    job = f"one row of {row.shape[1]:,} columns"
    return [
        Comparison(job, PEER, minrisk_seconds, peer_seconds),
        Comparison(f"{job}, ONNX graph", PEER, onnx_seconds, peer_seconds),
    ]


def run_benchmark(data_directory: Path, quick: bool) -> list[Comparison]:
    narrow = fit_models(15, 5)
    comparisons = compare_new_processes(*narrow, repeat_count=2 if quick else 7)
    return comparisons + compare_warm_process(*narrow) + compare_warm_process(*fit_models(5000, 0))
