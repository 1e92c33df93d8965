import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import minrisk


def test_onnx_file_holds_the_graph(run_cli):
    run_cli("export", "model", "--format", "onnx", "-o", "model.onnx")
    assert (
        Path("model.onnx").read_bytes() == minrisk.export.to_onnx(minrisk.load("model")).SerializeToString()
    )


def test_query_predicts_as_the_command_does(run_cli):
    run_cli("export", "model", "--format", "sql", "--table", "new patients", "-o", "model.sql")
    with closing(sqlite3.connect(":memory:")) as connection:
        pd.read_csv("test.csv").to_sql("new patients", connection)
        actual = pd.read_sql(Path("model.sql").read_text("utf-8"), connection)["prediction"]
    assert actual.tolist() == run_cli("predict", "model", "test.csv").parse_csv()["prediction"].tolist()


@pytest.mark.parametrize(
    ("arguments", "exit_status", "message"),
    [
        ("--format sql -o out", 2, "needs --table"),
        ("--format onnx --dialect duckdb -o out", 2, "only to --format sql"),
        ("--format sql --table t --dialect mysql -o out", 1, "not 'mysql'"),
        ("--format onnx -o model", 1, "would overwrite an input"),
    ],
)
def test_invalid_options(run_cli, arguments, exit_status, message):
    assert message in run_cli("export", "model", *arguments.split(), exit_status=exit_status).stderr
    assert not Path("out").exists()
