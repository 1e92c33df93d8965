"""The `minrisk` command as a whole process: its start-up, and each subcommand on CSV files.

The peer is the script that a user would write: pandas reads, a pickled scikit-learn pipeline (scaling,
one-hot encoding, logistic regression) predicts, and pandas writes. Both times include start-up and imports.
"""

import pickle
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.comparison import Comparison
from benchmarks.datasets import load_table
from benchmarks.timing import measure

type Command = Sequence[str | Path]

MINRISK = [sys.executable, "-m", "minrisk"]
PYTHON = [sys.executable, "-c"]
PEER_NAME = "pandas + scikit-learn"
PEER_PREDICT = """
import pickle, sys
import pandas as pd
table = pd.read_csv(sys.argv[2], dtype={"id": str})
table["prediction"] = pickle.load(open(sys.argv[1], "rb")).predict(table)
table.to_csv(sys.argv[3], index=False)
"""
PEER_FIT = """
import pickle, sys
import pandas as pd
from sklearn.model_selection import GridSearchCV
table, pipeline = pd.read_csv(sys.argv[2]), pickle.load(open(sys.argv[1], "rb"))
search = GridSearchCV(pipeline, {"logisticregression__C": [0.1, 1, 10, 100, 1000]})
pickle.dump(search.fit(table.drop(columns="cut"), table["cut"]), open(sys.argv[3], "wb"))
"""
PEER_EVALUATE = """
import pickle, sys
import pandas as pd
table = pd.read_csv(sys.argv[2])
print(pickle.load(open(sys.argv[1], "rb")).score(table, table["cut"]))
"""
PEER_SHOW = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb')))"
# A child inherits its parent's peak memory, so a small intermediate process starts the command.
PEAK_MEMORY_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))
"""


def run_process(command: Command, working_directory: Path | None = None) -> str:
    return subprocess.run(command, cwd=working_directory, check=True, capture_output=True, text=True).stdout


def measure_seconds(command: Command, max_repeats: int, time_budget: float) -> float:
    return measure(lambda: run_process(command), max_repeats, time_budget).seconds


def measure_peak_memory(command: Command) -> str:
    return f"{float(run_process([*PYTHON, PEAK_MEMORY_SCRIPT, *command])):.0f} MB"


def build_fit_command(directory: Path, order: list[str], family: str) -> Command:
    options = ["--target", "cut", "--order", ",".join(order), "--cost", "zero_one", "--model", family]
    return [*MINRISK, "fit", directory / "train.csv", *options, "-o", directory / "model"]


def write_inputs(directory: Path, X: pd.DataFrame, y: pd.Series) -> np.ndarray:
    """Write the tables and the peer's fitted pipeline, and return the labels of the rows of new.csv."""
    train = X.assign(cut=y).sample(5000, random_state=0)
    train.to_csv(directory / "train.csv", index=False)
    numeric_names = list(X.select_dtypes("number"))
    text_names = [name for name in X if name not in numeric_names]
    encoder = make_column_transformer((StandardScaler(), numeric_names), (OneHotEncoder(), text_names))
    pipeline = make_pipeline(encoder, LogisticRegression(max_iter=1000)).fit(train[list(X)], train["cut"])
    (directory / "peer").write_bytes(pickle.dumps(pipeline))

    table = X.sample(1_000_000, replace=True, random_state=0)
    table.insert(0, "id", [f"{number:07}" for number in range(len(table))])
    labels = y[table.index].to_numpy()
    table.to_csv(directory / "new.csv", index=False)
    table.assign(cut=labels).to_csv(directory / "labeled.csv", index=False)
    return labels


def compare_start_up() -> Comparison:
    seconds = measure_seconds([*MINRISK, "--help"], 30, 3)
    python_seconds = measure_seconds([*PYTHON, "pass"], 30, 1)
    note = f"{seconds / python_seconds:.1f} times a bare Python"
    return Comparison("minrisk --help", "python -c pass", seconds, python_seconds, note)


def compare_predict(directory: Path, order: list[str], labels: np.ndarray, quick: bool) -> list[Comparison]:
    input_path = directory / "new.csv"
    long_path = directory / "long.csv"
    output_path = directory / "out.csv"
    repeat_count = 1 if quick else 5

    def compute_accuracy() -> float:
        return float(np.mean(pd.read_csv(output_path)["prediction"] == labels))

    peer_command = [*PYTHON, PEER_PREDICT, directory / "peer", input_path, output_path]
    peer_seconds = measure_seconds(peer_command, repeat_count, 20)
    peer_accuracy = compute_accuracy()
    if not quick:
        header, body = input_path.read_text().split("\n", 1)
        long_path.write_text(header + "\n" + body * 10)

    comparisons = []
    for family in ["multinomial-logistic"] if quick else ["multinomial-logistic", "piecewise-mord"]:
        run_process(build_fit_command(directory, order, family))
        command = [*MINRISK, "predict", directory / "model", "-o", output_path]
        note = f"peak {measure_peak_memory([*command, input_path])}"
        seconds = measure_seconds([*command, input_path], repeat_count, 20)
        accuracy = compute_accuracy()
        if not quick:
            note += f", and {measure_peak_memory([*command, long_path])} on ten million rows"
            note += f" (peer: {measure_peak_memory(peer_command)} on one million)"
        note += f"; accuracy {accuracy:.3f} (peer: {peer_accuracy:.3f})"
        comparisons.append(
            Comparison(f"predict, {family}, 1,000,000 rows", PEER_NAME, seconds, peer_seconds, note)
        )
    return comparisons


def compare_other_commands(directory: Path, order: list[str], quick: bool) -> list[Comparison]:
    model_path = directory / "model"
    peer_path = directory / "peer"
    repeat_count = 1 if quick else 5
    commands_by_job: dict[str, tuple[Command, Command]] = {
        "fit and tune, multinomial-logistic, 5,000 rows": (
            build_fit_command(directory, order, "multinomial-logistic"),
            [*PYTHON, PEER_FIT, peer_path, directory / "train.csv", directory / "search"],
        ),
        "evaluate, 1,000,000 rows": (
            [*MINRISK, "evaluate", model_path, directory / "labeled.csv"],
            [*PYTHON, PEER_EVALUATE, peer_path, directory / "labeled.csv"],
        ),
        "show": ([*MINRISK, "show", model_path], [*PYTHON, PEER_SHOW, peer_path]),
    }
    return [
        Comparison(
            job,
            PEER_NAME,
            measure_seconds(command, repeat_count, 8),
            measure_seconds(peer_command, repeat_count, 8),
        )
        for job, (command, peer_command) in commands_by_job.items()
    ]


def run_benchmark(data_directory: Path, quick: bool) -> list[Comparison]:
    X, y, order = load_table(data_directory, "ordinal/diamonds")
    with TemporaryDirectory() as name:
        directory = Path(name)
        labels = write_inputs(directory, X, y)
        return [
            compare_start_up(),
            *compare_predict(directory, order, labels, quick),
            *compare_other_commands(directory, order, quick),
        ]
