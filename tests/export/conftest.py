import pickle
import sqlite3
import subprocess
import sys
import warnings
from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np
import onnx
import pandas as pd
import pytest

from minrisk import export

# The graph computes in double precision, so it is far closer than the 1e-5 that a float32 graph could be.
PROBABILITY_TOLERANCE = 1e-9


def predict_in_python(model, rows, method="predict"):
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return getattr(model, method)(rows)


def convert_to_frame(rows):
    return rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(rows).add_prefix("x")


class Backend:
    def assert_equivalent(self, model, rows):
        """Assert equal decisions, of which there must be more than one kind."""
        expected = predict_in_python(model, rows).tolist()
        assert len(set(expected)) > 1
        assert self.predict(model, rows) == expected


class OnnxBackend(Backend):
    def __init__(self, worker):
        self.worker = worker

    def run(self, model, rows):
        graph = export.to_onnx(model)
        onnx.checker.check_model(graph, full_check=True)
        frame = convert_to_frame(rows)
        inputs = {
            each.name: self.convert_column(frame[each.name], each)[:, None] for each in graph.graph.input
        }
        pickle.dump((graph.SerializeToString(), inputs), self.worker.stdin)
        self.worker.stdin.flush()
        return pickle.load(self.worker.stdout)

    @staticmethod
    def convert_column(column, declaration):
        if declaration.type.tensor_type.elem_type == onnx.TensorProto.STRING:
            return np.array(["" if pd.isna(cell) else str(cell) for cell in column], object)
        if column.dtype.kind == "M":
            column = (column - pd.Timestamp(0)) / pd.Timedelta(days=1)
        elif column.dtype.kind == "m":
            column = column.dt.total_seconds()
        elif declaration.doc_string.startswith("The seconds since midnight"):
            column = pd.to_timedelta(column.map(str, na_action="ignore")).dt.total_seconds()
        return column.to_numpy(np.float64)

    def predict(self, model, rows, tolerance=PROBABILITY_TOLERANCE):
        outputs = self.run(model, rows)
        assert "error" not in outputs, outputs["error"]
        assert ("probabilities" in outputs) == hasattr(model, "predict_proba")
        if "probabilities" in outputs:
            expected = predict_in_python(model, rows, "predict_proba")
            np.testing.assert_allclose(outputs["probabilities"], expected, rtol=0, atol=tolerance)
        return outputs["prediction"].tolist()

    def assert_rejects(self, model, row, message):
        with pytest.raises(ValueError):  # noqa: PT011
            predict_in_python(model, row)
        assert message in self.run(model, row)["error"]


class SqlBackend(Backend):
    def predict(self, model, rows, table="rows"):
        frame = convert_to_frame(rows)
        query = export.to_sql(model, table=table, dialect=self.dialect)
        with closing(self.connect(frame, table)) as connection:
            original = connection.execute(f"SELECT * FROM {self.quote(table)}").fetchall()
            cursor = connection.execute(query)
            results = cursor.fetchall()
            assert [column[0] for column in cursor.description] == [*frame.columns, "prediction"]
        assert [row[:-1] for row in results] == original
        return [row[-1] for row in results]

    def assert_rejects(self, model, row, message):
        with pytest.raises(ValueError):  # noqa: PT011
            predict_in_python(model, row)
        assert self.predict(model, row) == [None]

    @staticmethod
    def quote(name):
        return '"' + name.replace('"', '""') + '"'


class SQLiteBackend(SqlBackend):
    dialect = "sqlite"

    def connect(self, frame, table):
        connection = sqlite3.connect(":memory:")
        durations = {name: frame[name].dt.total_seconds() for name in frame.select_dtypes("timedelta")}
        frame.assign(**durations).to_sql(table, connection, index=False)
        return connection


class DuckDBBackend(SqlBackend):
    dialect = "duckdb"

    def connect(self, frame, table):
        connection = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
        connection.register("frame", frame)
        connection.execute(f"CREATE TABLE {self.quote(table)} AS FROM frame")
        return connection


SQL_BACKENDS = {"sqlite": SQLiteBackend(), "duckdb": DuckDBBackend()}


@pytest.fixture(scope="session")
def onnx_backend():
    command = [sys.executable, "-P", Path(__file__).with_name("onnx_worker.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as worker:
        yield OnnxBackend(worker)


@pytest.fixture(params=SQL_BACKENDS)
def sql_backend(request):
    return SQL_BACKENDS[request.param]


@pytest.fixture(params=["onnx", *SQL_BACKENDS])
def backend(request):
    return SQL_BACKENDS.get(request.param) or request.getfixturevalue("onnx_backend")


@pytest.fixture
def order():
    """The rank order differs from the sorted order of `classes_`."""
    return ["low", "mid", "high"]


@pytest.fixture
def make_loans(order):
    """Return a function that gives a table of two numbers and a category, and its labels."""

    def make(row_count=200, seed=0):
        rng = np.random.default_rng(seed)
        rows = pd.DataFrame(
            {
                "score": rng.normal(size=row_count),
                "amount": rng.uniform(100, 1000, row_count),
                "city": rng.choice(
                    ["Oslo", "New York", "Århus", "Bern"], row_count, p=[0.4, 0.3, 0.25, 0.05]
                ),
            }
        )
        city_effects = rows["city"].map({"Oslo": 1.5, "New York": -1.5, "Århus": 0.5, "Bern": 0})
        latent = (
            2 * rows["score"] + (rows["amount"] - 550) / 300 + city_effects + rng.logistic(size=row_count)
        )
        return rows, np.array(order)[np.digitize(latent, [-1.5, 1.5])]

    return make


@pytest.fixture
def numeric_loans(make_loans):
    """Return the numeric training columns, their labels, and new rows."""
    rows, labels = make_loans()
    return rows.drop(columns="city"), labels, make_loans(seed=1)[0].drop(columns="city")


@pytest.fixture
def action_costs(order):
    costs = {
        "approve": [0, "0.1*amount", "0.4*amount + 50"],
        "refer": [35, 20, 30],
        "decline": ["0.2*amount", 30, 0],
    }
    return pd.DataFrame(costs, index=order)
