import json
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import minrisk
from minrisk.modelfile.archive import ModelFileError
from minrisk.preprocessing.errors import AmbiguousCellError
from minrisk.preprocessing.parsing import NotationHints
from minrisk.preprocessing.raw_table import RawTable
from minrisk.preprocessing.table_encoder import TableEncoder

TRAINING_TABLE = {
    "weight": ["1,5 kg", "2 kg", "3 kg", "999999999 kg"],
    "date": ["25/03/2024 10:00 CET", "01/02/2022", "", "01/02/2022"],
    "time": ["00:05", "23:10", "12:00", "12:00"],
    "duration": ["59:30", "1:02:03", "5:00", "5:00"],
    "grade": ["None", "a", "b", "a"],
}
VERSION_1_COLUMNS = [
    ("number-coding", {"name": "amount", "mean": 1.0, "scale": 2.0, "had_missing": True}),
    ("date-coding", {"name": "date", "mean": 0.0, "scale": 1.0, "had_missing": False, "cycles": ["day"]}),
    ("category-coding", {"name": "size", "categories": ["S", "1e+21"], "ordered": True, "had_missing": True}),
]


def write_manifest(path, manifest):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("minrisk.json", json.dumps(manifest))
    return path


def load_version_1(directory, has_names=True):
    columns = [
        {"kind": kind, "fields": fields if has_names else fields | {"name": f"x{index}"}}
        for index, (kind, fields) in enumerate(VERSION_1_COLUMNS)
    ]
    fitted = {
        "n_features_in_": 3,
        "columns_": columns,
        "left_out_": {"kind": "dict", "items": []},
        "notes_": [],
    }
    if has_names:
        fitted["feature_names_in_"] = {"kind": "objects", "shape": [3], "items": ["amount", "date", "size"]}
    parameters = {"kinds": None, "output": "onehot", "sparse": "auto"}
    model = {"kind": "table-encoder", "parameters": parameters, "fitted": fitted}
    manifest = {"format": "minrisk model", "version": 1, "written_by": "0.1.0", "model": model}
    return minrisk.load(write_manifest(directory / "old.minrisk", manifest))


def test_schema_survives_a_round_trip(tmp_path):
    encoder = TableEncoder().fit(TRAINING_TABLE)
    minrisk.save(encoder, tmp_path / "encoder.minrisk")
    loaded = minrisk.load(tmp_path / "encoder.minrisk")
    assert loaded.columns_ == encoder.columns_
    assert loaded.schema_.describe() == [
        ("weight", "number", "decimal comma, in kg"),
        ("date", "date", "day first, time zone CET"),
        ("time", "time", ""),
        ("duration", "duration", "minutes:seconds"),
        ("grade", "category", "'a', 'b', 'None'"),
    ]
    assert_array_equal(loaded.transform(TRAINING_TABLE), encoder.transform(TRAINING_TABLE))


@pytest.mark.parametrize("has_names", [True, False])
def test_version_1_gives_its_original_features(tmp_path, has_names):
    encoder = load_version_1(tmp_path, has_names)
    minrisk.save(encoder, tmp_path / "new.minrisk")
    table = {
        "amount": ["$1,001", "NA", "3"],
        "date": ["02/01/1970", "13/01/1970 06:00", ""],
        "size": [1e21, "NA", None],
    }
    expected = [
        [500, 0, 1, 0, 1, 0, 1, 0],
        [0, 1, 12.25, 1, 0, 0, 0, 0],
        [1, 0, 0, 0, 0, 0, 0, 1],
    ]
    for each in (encoder, minrisk.load(tmp_path / "new.minrisk")):
        assert_allclose(each.transform(table), expected, atol=1e-12)
        assert each.categorical_features_ == []


def test_version_1_infers_notation_from_each_table(tmp_path):
    encoder = load_version_1(tmp_path)
    assert_array_equal(encoder.parse_numbers({"amount": ["1,234", "0,5"]}, "amount"), [1.234, 0.5])
    assert_array_equal(encoder.parse_numbers({"amount": ["12%", "50%"]}, "amount"), [0.12, 0.5])
    with pytest.raises(AmbiguousCellError):
        encoder.parse_numbers(RawTable({"amount": ["1,234"]}, NotationHints(delimiter=";")), "amount")
    with pytest.raises(AmbiguousCellError):
        encoder.parse_numbers({"date": ["02/01/1970"]}, "date")


@pytest.mark.parametrize(
    ("index", "field", "value"),
    [
        (0, "mean", {"kind": "float", "value": str(np.nan)}),
        (0, "scale", 0),
        (0, "cycles", ["year"]),
        (0, "decimal", ";"),
        (1, "time_zone", "Nowhere/Town"),
        (4, "categories", []),
        (4, "missing_category", "z"),
        (4, "name", "other"),
    ],
)
def test_inconsistent_file_is_refused(tmp_path, index, field, value):
    path = tmp_path / "encoder.minrisk"
    minrisk.save(TableEncoder().fit(TRAINING_TABLE), path)
    with zipfile.ZipFile(path) as archive:
        manifest = json.loads(archive.read("minrisk.json"))
    del manifest["model"]["fitted"]["column_profile_"]  # Its arrays are not written again.
    fields = manifest["model"]["fitted"]["columns_"][index]["fields"]
    (fields if field in fields else fields["schema"]["fields"])[field] = value
    with pytest.raises(ModelFileError, match=field):
        minrisk.load(write_manifest(path, manifest))
