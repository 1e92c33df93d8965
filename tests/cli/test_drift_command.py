import pandas as pd
from cli_data import make_patients

from minrisk.cli import drift


def test_a_model_from_fit_reports_a_changed_column(run_cli):
    table = make_patients(200, seed=2)
    table.assign(city="Oslo").to_csv("oslo.csv", index=False)
    assert run_cli("drift", "model", "test.csv").stdout.startswith("No drift beyond chance in 90 rows")
    lines = run_cli("drift", "model", "oslo.csv").split_lines()
    assert any(line.startswith("city equal to 'Oslo'") and "100.0%" in line for line in lines)
    assert "Class priors, if nothing but they have changed:" in lines


def test_a_large_sorted_file_is_sampled_uniformly(run_cli, small_blocks, monkeypatch):
    monkeypatch.setattr(drift, "MAX_SAMPLE_ROWS", 150)
    pd.concat([pd.read_csv("train.csv")] * 8).sort_values("dose").to_csv("sorted.csv", index=False)
    result = run_cli("drift", "model", "sorted.csv", "--json")
    assert 50 < result.parse_json()["rows"] <= 150
    assert not result.parse_json()["has_drifted"]
    assert "random sample from 1,200 rows" in result.stderr
    assert "Warning" not in run_cli("predict", "model", "sorted.csv").stderr
