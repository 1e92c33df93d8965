"""`minrisk fit` on a directory of Parquet files."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scale_data import GRADES, assert_same_optimum, make_ordinal_matrix
from sklearn.base import clone

import minrisk
from minrisk.tables import parquet, sampling

FIT_COMMAND = ["fit", "rows", "--target", "grade", "-o", "m"]
ORDER_OPTION = ["--order", ",".join(GRADES)]
LOGISTIC_OPTIONS = [*ORDER_OPTION, "--model", "ordinal-logistic", "--weight", "weight"]


def make_table(row_count=4000):
    """Return a table that is sorted by its label, so that the first files are not representative."""
    X, y = make_ordinal_matrix(row_count)
    random = np.random.default_rng(1)
    table = pd.DataFrame(X).add_prefix("x").mask(random.random(X.shape) < 0.01)
    town = np.where(y + random.standard_normal(row_count) > 2, "Oslo", "Bergen")
    table = table.assign(town=town, weight=random.random(row_count) + 0.5, grade=np.array(GRADES)[y])
    return table.iloc[np.argsort(y, kind="stable")].reset_index(drop=True)


def write_directory(table):
    """Write files of uneven sizes, one of them empty."""
    Path("rows").mkdir()
    for number, (start, stop) in enumerate(pairwise([0, 100, 100, 1500, len(table)])):
        table[start:stop].to_parquet(f"rows/{number}.parquet", row_group_size=700)


def assert_optimal_for(table):
    model = minrisk.load("m")
    X = model.encoder_.transform(table)
    assert_same_optimum(model.model_, clone(model.model_).fit(X, table["grade"], table["weight"]), X)


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(sampling, "MAX_SAMPLE_ROWS", 800)


def test_selected_model_is_fitted_on_every_row(run_cli):
    table = make_table()
    table.loc[table.grade == "best", "grade"] = "fine"
    table.loc[2500, "grade"] = "best"  # too rare for a uniform sample
    table.loc[[7, 3000], "grade"] = None
    table.loc[:1499, "weight"] = 0
    write_directory(table)
    result = run_cli(*FIT_COMMAND, *ORDER_OPTION, "--weight", "weight", "--time-limit", "3")
    assert "fitted on 3,998 rows" in result.stdout
    assert "Left out 2 rows with no label" in result.stderr
    assert "lightgbm" not in result.stdout
    assert_optimal_for(table.dropna(subset="grade"))


def test_categories_that_the_sample_lacks_are_learned(run_cli):
    table = make_table()
    rare_towns = [f"village {number}" for number in range(20)]
    table.loc[np.arange(20) * 190 + 5, "town"] = rare_towns
    write_directory(table)
    run_cli(*FIT_COMMAND, *LOGISTIC_OPTIONS)
    assert {f"town={town}" for town in rare_towns} <= set(minrisk.load("m").encoder_.get_feature_names_out())
    assert "4,000 rows: 0 with a category unseen" in run_cli("predict", "m", "rows", "-o", "out.csv").stderr
    assert_optimal_for(table)


def test_wide_table_stays_sparse(run_cli):
    table = make_table().assign(town=[f"town {row % 260}" for row in range(4000)], weight=1.0)
    write_directory(table)
    run_cli(*FIT_COMMAND, *LOGISTIC_OPTIONS)
    assert not isinstance(minrisk.load("m").encoder_.transform(table), np.ndarray)
    assert_optimal_for(table)


def test_partition_keys_stored_index_markers_and_varying_types(run_cli):
    table = make_table().astype({"grade": pd.CategoricalDtype(GRADES, ordered=True)})
    table = table.assign(
        count=np.arange(4000) % 7, town=table["town"].map({"Bergen": "01234", "Oslo": "56789"})
    )
    for town, rows in table.groupby("town"):
        Path(f"rows/town={town}").mkdir(parents=True)
        rows = rows.drop(columns="town").astype({"count": int if town == "01234" else float})
        rows.to_parquet(f"rows/town={town}/part.parquet")
    Path("rows/_SUCCESS").touch()
    Path("rows/._part.parquet").touch()
    run_cli(*FIT_COMMAND, "--model", "svor", "--weight", "weight")
    encoder = minrisk.load("m").encoder_
    assert set(encoder.kinds_) == set(table) - {"grade", "weight"}
    assert "town=01234" in encoder.get_feature_names_out()
    assert_optimal_for(table)


def test_small_directory_is_read_as_one_file_is(run_cli):
    table = make_table(600)
    write_directory(table)
    table.to_parquet("one.parquet")
    run_cli(*FIT_COMMAND, *LOGISTIC_OPTIONS)
    run_cli("fit", "one.parquet", "--target", "grade", "-o", "one", *LOGISTIC_OPTIONS)
    np.testing.assert_array_equal(
        minrisk.load("m").predict_proba(table), minrisk.load("one").predict_proba(table)
    )


def test_final_fit_runs_on_the_cluster(run_cli, monkeypatch):
    from distributed import LocalCluster

    monkeypatch.setattr(parquet, "PARTITION_CELLS", 5000)
    table = make_table()
    table.loc[:99, "grade"] = None
    write_directory(table)
    with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
        result = run_cli(*FIT_COMMAND, *LOGISTIC_OPTIONS, "--scheduler", cluster.scheduler_address)
        assert sum(prefix.state_counts["memory"] for prefix in cluster.scheduler.task_prefixes.values()) > 10
    assert "fitted on 3,900 rows" in result.stdout
    assert_optimal_for(table[100:])


@pytest.mark.parametrize(
    ("make_last_file", "message"),
    [
        (lambda row: b"not Parquet", "9.parquet"),
        (lambda row: row.drop(columns="x1").to_parquet(), "only one has 'x1'"),
        (lambda row: row.assign(grade="odd").to_parquet(), "row 4001 has 'odd'"),
        (lambda row: row.assign(weight=-1.0).to_parquet(), "row 4001 has '-1'"),
        (lambda row: row.assign(x1=np.inf).to_parquet(), "row 4001 has 'inf'"),
    ],
)
def test_invalid_file_is_named(run_cli, make_last_file, message):
    table = make_table()
    write_directory(table)
    Path("rows/9.parquet").write_bytes(make_last_file(table[:1]))
    assert message in run_cli(*FIT_COMMAND, *LOGISTIC_OPTIONS, exit_status=1).stderr
    assert not Path("m").exists()


def test_empty_directory_and_trees_are_refused(run_cli):
    Path("rows").mkdir()
    assert "no .parquet file" in run_cli(*FIT_COMMAND, exit_status=1).stderr
    make_table().to_parquet("rows/0.parquet")
    assert (
        "--model forest needs all the rows"
        in run_cli(*FIT_COMMAND, "--model", "forest", exit_status=1).stderr
    )
