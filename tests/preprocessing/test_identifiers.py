import uuid

import numpy as np
import pyarrow as pa
import pytest

from minrisk.preprocessing.table_encoder import TableEncoder

RNG = np.random.default_rng(0)
ROW_COUNT = 100
UUIDS = [uuid.UUID(bytes=RNG.bytes(16)) for _ in range(ROW_COUNT)]
IDS = {
    "counter": np.arange(ROW_COUNT),
    "shuffled subset": RNG.permutation(150)[:ROW_COUNT] + 1000,
    "serial number": RNG.integers(10**8, 10**9, ROW_COUNT),
    "long integer": RNG.integers(0, 2**63, ROW_COUNT),
    "text": [f"n{index}" for index in range(ROW_COUNT)],
    "uuid": UUIDS,
    "arrow uuid": pa.array([each.bytes for each in UUIDS], pa.uuid()),
}
MEASUREMENTS = {
    "salary": RNG.permutation(10**5)[:ROW_COUNT],
    "count": RNG.integers(0, 9, ROW_COUNT),
    "unix seconds": RNG.integers(16 * 10**8, 17 * 10**8, ROW_COUNT),
    "unix nanoseconds": RNG.integers(16 * 10**17, 17 * 10**17, ROW_COUNT),
    "fraction": np.arange(ROW_COUNT) + 0.5,
    "with unit": [f"{index} kg" for index in range(ROW_COUNT)],
}


def fit_beside_noise(name, cells, **parameters):
    return TableEncoder(**parameters).fit({name: cells, "noise": np.linspace(0, 1, ROW_COUNT)})


@pytest.mark.parametrize("name", ["id", "value"])
@pytest.mark.parametrize("case", IDS)
def test_ids_are_left_out_under_any_name(name, case):
    encoder = fit_beside_noise(name, IDS[case])
    assert list(encoder.left_out_) == [name]
    assert encoder.transform({"noise": [0.5]}).shape == (1, 1)


@pytest.mark.parametrize("name", ["id", "CustomerID", "index", "value"])
@pytest.mark.parametrize("case", MEASUREMENTS)
def test_no_column_is_left_out_for_its_name(name, case):
    assert fit_beside_noise(name, MEASUREMENTS[case]).left_out_ == {}


@pytest.mark.parametrize("name", ["class_rank", "ClassRank", "finishPosition", "Year"])
@pytest.mark.parametrize("case", ["counter", "shuffled subset"])
def test_ranks_are_kept(name, case):
    assert fit_beside_noise(name, IDS[case]).kinds_[name] == "number"


def test_stated_kind_keeps_an_id():
    assert fit_beside_noise("id", IDS["counter"], kinds={"id": "number"}).sources_ == ["id", "noise"]


def test_repeated_ids_are_categories():
    assert fit_beside_noise("store_id", MEASUREMENTS["count"]).kinds_["store_id"] == "category"
    assert fit_beside_noise("store", UUIDS[:4] * 25).columns_[0].categories == sorted(map(str, UUIDS[:4]))
