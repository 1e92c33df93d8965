import json
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

from minrisk import MORD, MultinomialLogistic, OrdinalLogistic, export
from minrisk.features import TableEncoder

HOSTILE_TEXT = ["'); DROP TABLE rows; --", 'a "b" \\', "/* é */ %s ? $1 :x\n;"]


def test_names_and_labels_stay_text(backend, make_loans, order):
    rows, labels = make_loans()
    rows["city"] = rows["city"].replace(["Oslo", "New York", "Århus"], HOSTILE_TEXT)
    rows.columns = HOSTILE_TEXT
    model = make_pipeline(TableEncoder(), MultinomialLogistic())
    backend.assert_equivalent(model.fit(rows, pd.Series(labels).replace(order, HOSTILE_TEXT)), rows)


@pytest.mark.parametrize("table", [*HOSTILE_TEXT, "a.b", "minrisk_stage_0", "minrisk_source"])
def test_table_name_stays_text(sql_backend, numeric_loans, order, table):
    X, y, new_rows = numeric_loans
    model = MORD(order=order).fit(X, y)
    assert sql_backend.predict(model, new_rows, table) == model.predict(new_rows).tolist()


@pytest.mark.parametrize("names", [["value_0", "v1"], ["minrisk_row", "minrisk_source"]])
def test_column_names_do_not_collide_with_generated_names(backend, numeric_loans, order, names):
    X, y, _ = numeric_loans
    X.columns = names
    backend.assert_equivalent(OrdinalLogistic(order=order).fit(X, y), X)


@pytest.mark.parametrize(
    "model",
    [MultinomialLogistic(), *(OrdinalLogistic(link=link) for link in ("logit", "probit", "cloglog"))],
    ids=repr,
)
def test_extreme_values(backend, numeric_loans, order, model):
    X, y, _ = numeric_loans
    magnitudes = np.array([0, 5e-324, 1e-300, 1e-160, 1e-20, 20, 400, 1e6, 1e20, 1e99, 1e160, 1e300])
    rows = pd.DataFrame({"score": np.concatenate([magnitudes, -magnitudes]), "amount": 500})
    backend.assert_equivalent(model.set_params(order=order).fit(X, y), rows)


@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
def test_more_terms_than_the_depth_limit_of_an_expression(backend):
    X = np.random.default_rng(0).normal(size=(10, 1100))
    backend.assert_equivalent(MultinomialLogistic().fit(X, X[:, 0] > 0), X)


def test_query_past_the_column_limit_is_refused():
    X = np.random.default_rng(0).normal(size=(4, 1700))
    with pytest.raises(ValueError, match="needs 1,700 columns, and the limit is 1,664"):
        export.to_sql(MultinomialLogistic().fit(X, [0, 1, 0, 1]), table="rows", dialect="postgres")


def test_postgres_refuses_a_unit_whose_values_it_would_read_as_zero(numeric_loans):
    X, y, _ = numeric_loans
    model = make_pipeline(TableEncoder(), MultinomialLogistic())
    assert "1e+100" in export.to_sql(model.fit(X, y), table="rows", dialect="postgres")
    with pytest.raises(ValueError, match="unit is too small"):
        export.to_sql(model.fit(X * 1e-120, y), table="rows", dialect="postgres")


def test_sqlite_does_not_read_other_text_as_zero(make_loans):
    rows, labels = make_loans()
    rows = pd.DataFrame({"score": rows["score"], "seen": pd.date_range("2024-01-01", periods=len(rows))})
    model = make_pipeline(TableEncoder(), MultinomialLogistic()).fit(rows, labels)
    valid = [("-3.5", "2024-02-01"), ("4", ""), ("", "2024-02-01T10:00:00+02:00")]
    invalid = [("3,5", "2024-02-01"), ("many", "2024-02-01"), ("1", "01/02/2024"), ("1", "2460000")]
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("CREATE TABLE rows (score TEXT, seen TEXT)")
        connection.executemany("INSERT INTO rows VALUES (?, ?)", valid + invalid)
        actual = [row[-1] for row in connection.execute(export.to_sql(model, table="rows", schema="main"))]
        assert actual == [*model.predict(pd.DataFrame(valid, columns=rows.columns)), *[None] * len(invalid)]
        connection.execute("ALTER TABLE rows DROP COLUMN score")
        with pytest.raises(sqlite3.OperationalError, match="no such column"):
            connection.execute(export.to_sql(model, table="rows"))


def test_graph_declares_its_inputs_and_labels(make_loans):
    graph = export.to_onnx(make_pipeline(TableEncoder(), MultinomialLogistic()).fit(*make_loans()))
    assert [each.name for each in graph.graph.input] == ["score", "amount", "city"]
    assert json.loads({each.key: each.value for each in graph.metadata_props}["classes"]) == [
        "high",
        "low",
        "mid",
    ]


@pytest.mark.parametrize("convert", [export.to_onnx, lambda model: export.to_sql(model, table="rows")])
def test_column_named_as_the_output_is_refused(numeric_loans, convert):
    X, y, _ = numeric_loans
    with pytest.raises(ValueError, match="Cannot export the column 'prediction'"):
        convert(MultinomialLogistic().fit(X.rename(columns={"score": "prediction"}), y))


def test_unknown_dialect_is_refused():
    with pytest.raises(ValueError, match="dialect must be 'sqlite' or 'duckdb' or 'postgres', not 'mysql'"):
        export.to_sql(MORD(), table="rows", dialect="mysql")
