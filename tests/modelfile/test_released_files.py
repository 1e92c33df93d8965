"""The files of every format version load completely, and give their recorded outputs."""

import json
from pathlib import Path

import numpy as np
import pytest
from modelfile import model_fixtures

import minrisk
from minrisk.modelfile.archive import VERSION

DIRECTORY = Path(__file__).parent
FILES = sorted(DIRECTORY.glob("version-*/*.minrisk"))


def test_every_kind_has_a_file_in_the_current_format():
    assert set(model_fixtures.list_recipes()) <= {
        path.stem for path in DIRECTORY.glob(f"version-{VERSION}/*.minrisk")
    }


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_released_file_gives_its_outputs(path):
    record = json.loads(path.with_suffix(".json").read_text())
    model = minrisk.load(path)
    actual = model_fixtures.compute_outputs(model, record["input"])
    assert record["outputs"]
    for method, expected in record["outputs"].items():
        if method == "predict":
            assert actual[method].tolist() == expected
        else:
            np.testing.assert_allclose(actual[method], expected, rtol=1e-9, atol=1e-9)
    with np.load(path) as archive:
        stored = json.loads(archive["minrisk.json"])["model"].get("fitted", {})
    assert [name for name in stored if not hasattr(model, name)] == []
