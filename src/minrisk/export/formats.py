"""The public functions. `models` traces a model once, and each format compiles that program."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from sklearn.base import BaseEstimator

from minrisk.export.models import trace_model

if TYPE_CHECKING:
    from onnx import ModelProto


def to_onnx(model: BaseEstimator) -> ModelProto:
    """Return one ONNX graph from a model's raw columns to its decisions. It needs the `onnx` extra.

    Each column is an input of shape [n, 1]: a string for a category, with "" for a missing cell, and
    otherwise a double, with NaN. The outputs are `prediction` and, for a probabilistic model,
    `probabilities`, which follow `classes_`. A row for which `predict` raises makes the run fail.

    Parameters
    ----------
    model : estimator
        A fitted minrisk model, or a pipeline or a refitted search that ends in one.

    Returns
    -------
    onnx.ModelProto
        The graph. The `doc_string` of each input states what it takes.

    Raises
    ------
    ValueError
        If a column, step or predictor has no exact equivalent. The message names it.

    Examples
    --------
    >>> import onnxruntime
    >>> from minrisk import MORD, export
    >>> model = MORD().fit([[0.0], [1.0], [2.0], [3.0]], [1, 1, 2, 2])
    >>> session = onnxruntime.InferenceSession(export.to_onnx(model).SerializeToString())
    >>> session.run(["prediction"], {"x0": [[0.5], [2.5]]})[0].tolist()
    [1, 2]
    """
    if find_spec("onnx") is None:
        raise ImportError('Export to ONNX needs the onnx package: pip install "minrisk[onnx]".')
    from minrisk.export.onnx_graph import build_onnx_model

    return build_onnx_model(trace_model(model))


def to_sql(model: BaseEstimator, *, table: str, dialect: str = "sqlite", schema: str | None = None) -> str:
    """Return one SELECT statement that adds a linear model's `prediction` to the columns of a table.

    NULL is a missing cell. The prediction is NULL in a row for which `predict` raises.

    Parameters
    ----------
    model : estimator
        A fitted linear minrisk model, or a pipeline or a refitted search that ends in one.
    table : str
        The name of the table or view. It is quoted, so it may hold any character.
    dialect : {"sqlite", "duckdb", "postgres"}, default="sqlite"
        The database that runs the statement.
    schema : str, default=None
        The name of the schema that holds `table`.

    Returns
    -------
    str
        The statement, without a final semicolon.

    Raises
    ------
    ValueError
        If a column, step or predictor has no exact equivalent. The message names it.

    Examples
    --------
    >>> import sqlite3
    >>> from minrisk import MORD, export
    >>> model = MORD().fit([[0.0], [1.0], [2.0], [3.0]], [1, 1, 2, 2])
    >>> connection = sqlite3.connect(":memory:")
    >>> _ = connection.execute("CREATE TABLE items AS SELECT 2.5 AS x0")
    >>> connection.execute(export.to_sql(model, table="items")).fetchall()
    [(2.5, 2)]
    >>> connection.close()
    """
    from minrisk.export.sql_dialects import get_dialect
    from minrisk.export.sql_query import build_query

    sql_dialect = get_dialect(dialect)
    return build_query(trace_model(model, linear_only=True), sql_dialect, table, schema)
