import datetime
from types import SimpleNamespace

import pandas as pd
import pyreadstat
import pytest

from minrisk.preprocessing.numeric import NumberSchema
from minrisk.preprocessing.parsing import convert_to_text

HEALTH_LABELS = {1: "poor", 2: "fair", 3: "good", 4: "excellent"}


@pytest.fixture
def spss_path(tmp_path):
    frame = pd.DataFrame(
        {
            "health": [3, 1, 9, 2, 3],
            "age": [30, 45, -1, 90, 52],
            "sex": ["m", "f", "x", "", "f"],
            "agree": [1, 2, 1, 2, 3],
            "day": [datetime.date(2024, 1, day) for day in range(1, 6)],
        }
    )
    pyreadstat.write_sav(
        frame,
        tmp_path / "survey.sav",
        variable_value_labels={
            "health": HEALTH_LABELS | {9: "refused"},
            "age": {-1: "refused", 90: "90 or older"},
            "sex": {"m": "male", "f": "female", "x": "not stated"},
            "agree": {1: "yes", 2: "yes"},
        },
        missing_ranges={"health": [9], "age": [{"lo": -9, "hi": -1}], "sex": ["x"]},
        variable_measure={"health": "ordinal", "sex": "nominal"},
    )
    return tmp_path / "survey.sav"


def test_spss_labels_name_levels_and_user_missing_codes_are_missing(spss_path, read_text_columns):
    assert read_text_columns(spss_path) == {
        "health": ["good", "poor", None, "fair", "good"],
        "age": ["30", "45", None, "90", "52"],
        "sex": ["male", "female", None, None, "female"],
        "agree": ["yes (1)", "yes (2)", "yes (1)", "yes (2)", "3"],
        "day": [f"2024-01-0{day}" for day in range(1, 6)],
    }


def test_only_an_ordinal_measure_declares_an_order(spss_path, open_file):
    file = open_file(spss_path)
    rows = file.read_all()
    assert file.get_declared_order(rows, 0) == list(HEALTH_LABELS.values())
    assert file.get_declared_order(rows, 2) is None


def test_expected_values_select_codes_or_labels(spss_path, open_file):
    file = open_file(spss_path)
    file.expect_labels(0, [1, 2, 3])
    file.expect_labels(1, ["30", "90 or older"])
    file.expected_schemas[3] = NumberSchema("agree")
    assert file.read_all().get_row_text(3)[:4] == ["2", "90 or older", "", "2"]


def test_stata_extended_missing_values_are_missing(tmp_path, open_file):
    pyreadstat.write_dta(
        pd.DataFrame({"health": [3, "a", 1], "id": [1, 2, 3]}),
        tmp_path / "survey.dta",
        variable_value_labels={"health": HEALTH_LABELS | {"a": "refused"}},
        missing_user_values={"health": ["a"]},
    )
    file = open_file(tmp_path / "survey.dta")
    rows = file.read_all()
    assert convert_to_text(rows.columns[0]).to_pylist() == ["good", None, "poor"]
    assert file.get_declared_order(rows, 0) is None
    assert file.get_code_order(0) == list(HEALTH_LABELS.values())


@pytest.mark.parametrize(
    ("name", "write"), [("a.xpt", pyreadstat.write_xport), ("a.por", pyreadstat.write_por)]
)
def test_portable_formats(tmp_path, read_text_columns, name, write):
    write(pd.DataFrame({"X": [1.5, None], "CITY": ["Oslo", "Lima"]}), tmp_path / name)
    assert read_text_columns(tmp_path / name) == {"X": ["1.5", None], "CITY": ["Oslo", "Lima"]}


def test_sas_catalog_names_the_levels(tmp_path, read_text_columns, monkeypatch):
    # pyreadstat can write neither a SAS data set nor a catalog.
    metadata = pyreadstat.metadata_container(variable_to_label={"health": "HEALTHF"})
    catalog = SimpleNamespace(value_labels={"HEALTHF": HEALTH_LABELS})
    monkeypatch.setattr(
        pyreadstat, "read_sas7bdat", lambda path, encoding: (pd.DataFrame({"health": [2.0, 1.0]}), metadata)
    )
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", lambda path, encoding: (None, catalog))
    (tmp_path / "survey.sas7bdat").touch()
    assert read_text_columns(tmp_path / "survey.sas7bdat") == {"health": ["2", "1"]}
    (tmp_path / "formats.sas7bcat").touch()
    assert read_text_columns(tmp_path / "survey.sas7bdat") == {"health": ["fair", "poor"]}
