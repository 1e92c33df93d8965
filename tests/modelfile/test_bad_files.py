"""Damaged, edited and oversized model files are refused."""

import contextlib
import io
import json
import os
import pickle
import random
import zipfile

import numpy as np
import pytest
from modelfile import model_fixtures

import minrisk
from minrisk.modelfile import ModelFileError, archive


@pytest.fixture
def path(tmp_path):
    minrisk.save(model_fixtures.fit_model("mord")[0], tmp_path / "model")
    return tmp_path / "model"


def rewrite_archive(path, change, compression=zipfile.ZIP_STORED):
    """Call `change(manifest, members)` and write the result back as a valid archive."""
    with zipfile.ZipFile(path) as old:
        members = {name: old.read(name) for name in old.namelist()}
    manifest = json.loads(members.pop("minrisk.json"))
    change(manifest, members)
    with zipfile.ZipFile(path, "w", compression) as new:
        for name, data in ({"minrisk.json": json.dumps(manifest)} | members).items():
            new.writestr(name, data)


def serialize_array(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def replace_array(path, attribute, data):
    rewrite_archive(
        path, lambda m, members: members.update({m["model"]["fitted"][attribute]["member"]: data})
    )


def iterate_fitted_states(node):
    if isinstance(node, dict) and "fitted" in node:
        yield node["fitted"]
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from iterate_fitted_states(child)


def assert_refused(path, message):
    with pytest.raises(ModelFileError, match=message) as caught:
        minrisk.load(path)
    assert str(path) in str(caught.value)


class DirectoryCreatingPickle:
    def __init__(self, directory):
        self.directory = directory

    def __reduce__(self):
        return os.mkdir, (str(self.directory),)


def test_truncation_at_any_offset_is_reported(path):
    content = path.read_bytes()
    for size in [1, 3, 31, *range(50, len(content), 97), len(content) - 1]:
        path.write_bytes(content[:size])
        assert_refused(path, "truncated")
    path.write_bytes(b"")
    assert_refused(path, "empty")


def test_a_flipped_bit_is_refused_or_changes_nothing(path):
    content, expected = (
        path.read_bytes(),
        model_fixtures.compute_outputs(*model_fixtures.fit_model("mord"))["decision_function"],
    )
    generator, refused_count = random.Random(0), 0
    for _ in range(400):
        damaged = bytearray(content)
        damaged[generator.randrange(len(content))] ^= 1 << generator.randrange(8)
        path.write_bytes(damaged)
        try:
            model = minrisk.load(path)
        except ModelFileError:
            refused_count += 1
        else:
            np.testing.assert_array_equal(
                model_fixtures.compute_outputs(model, "named")["decision_function"], expected
            )
    assert refused_count > 300


def test_other_file_types_are_reported(path):
    path.write_text("a,b\n1,2\n")
    assert_refused(path, "not a minrisk model file")
    with open(path, "wb") as stream:
        np.savez(stream, a=np.ones(3))
    assert_refused(path, "not a minrisk model file")
    with pytest.raises(FileNotFoundError):
        minrisk.load(path.with_name("absent"))


def test_no_pickle_is_ever_run(path, tmp_path):
    replace_array(path, "coef_", serialize_array(np.array([DirectoryCreatingPickle(tmp_path / "ran")])))
    assert_refused(path, "does not hold numbers")
    path.write_bytes(pickle.dumps(DirectoryCreatingPickle(tmp_path / "ran")))
    assert_refused(path, "looks like a pickle")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.update(version=99, model=None), "format version 99.*Upgrade minrisk"),
        (lambda m: m["model"].update(kind="pathlib.Path"), "kind 'pathlib.Path'.*upgrade"),
        (lambda m: m["model"]["parameters"].update(novelty=1), "parameter 'novelty'.*upgrade"),
        (lambda m: m["model"]["fitted"]["result_"]["fields"].update(novelty=1), "field 'novelty'.*upgrade"),
        (lambda m: m["model"]["fitted"].update(predict=1), "'predict' is not a fitted attribute"),
        (lambda m: m["model"]["fitted"].update(__class__=1), "not a fitted attribute"),
        (lambda m: m["model"]["fitted"].update(copy_=m["model"]["fitted"]["coef_"]), "used twice"),
        (lambda m: m["model"]["fitted"].pop("coef_"), "lacks 'coef_'"),
        (lambda m: m["model"]["fitted"].pop("intercept_"), "lacks 'intercept_'"),
        (lambda m: m["model"].update(fitted={}), "not fitted"),
        (lambda m: m.update(model=[1]), "damaged"),
    ],
)
def test_a_newer_or_edited_description_is_refused(path, change, message):
    rewrite_archive(path, lambda manifest, _: change(manifest))
    assert_refused(path, message)


def test_a_parameter_that_an_older_file_lacks_takes_its_default(path):
    rewrite_archive(path, lambda manifest, _: manifest["model"]["parameters"].pop("max_iter"))
    assert minrisk.load(path).max_iter == minrisk.MORD().max_iter


@pytest.mark.parametrize(
    ("attribute", "array"),
    [
        ("intercept_", np.zeros(2)),
        ("basis_", np.ones((4, 9))),
        ("coef_", np.ones(2)),
        ("class_ranks_", np.arange(4)),
    ],
)
def test_inconsistent_arrays_are_refused(path, attribute, array):
    replace_array(path, attribute, serialize_array(array))
    assert_refused(path, "damaged")


@pytest.mark.parametrize("name", model_fixtures.list_recipes())
def test_missing_attribute_or_nan_is_refused_or_changes_no_output(name, path):
    model, input_name = model_fixtures.fit_model(name)
    expected = model_fixtures.compute_outputs(model, input_name)
    minrisk.save(model, path)
    content = path.read_bytes()
    with np.load(path) as members:
        manifest = json.loads(members["minrisk.json"])
        arrays = {member: members[member] for member in members.files if member != "minrisk.json"}
    changes = {
        f"without {key}, {index}": lambda m, _, index=index, key=key: list(iterate_fitted_states(m))[
            index
        ].pop(key)
        for index, state in enumerate(iterate_fitted_states(manifest))
        for key in state
    }
    changes |= {
        f"NaN in {key}": lambda _, members, key=key, array=array: members.update(
            {f"{key}.npy": serialize_array(array * np.nan)}
        )
        for key, array in arrays.items()
        if array.dtype.kind == "f"
    }
    assert changes
    for description, change in changes.items():
        path.write_bytes(content)
        rewrite_archive(path, change)
        with contextlib.suppress(ModelFileError):
            np.testing.assert_equal(
                model_fixtures.compute_outputs(minrisk.load(path), input_name), expected, description
            )


def test_a_sparse_index_out_of_range_is_refused(path):
    model = model_fixtures.fit_model("mord-poly")[0]
    minrisk.save(model, path)
    indices = serialize_array(model.support_vectors_.indices + 10**6)
    rewrite_archive(
        path,
        lambda m, files: files.update(
            {m["model"]["fitted"]["support_vectors_"]["indices"]["member"]: indices}
        ),
    )
    assert_refused(path, "damaged")


@pytest.mark.parametrize(
    ("field", "corrupt"),
    [
        ("children", np.zeros_like),  # a cycle
        ("children", lambda array: array * 1000),
        ("features", lambda array: array + 1000),
        ("features", lambda array: array - 1000),
        ("features", lambda array: array.astype(float)),
        ("leaf_counts", lambda array: array + 1),
        ("leaf_values", lambda array: array[1:]),
    ],
)
def test_malformed_boosted_trees_are_refused(path, field, corrupt):
    model = model_fixtures.fit_model("boosted-trees")[0]
    minrisk.save(model, path)

    def change(manifest, members):
        fields = manifest["model"]["fitted"]["estimator_"]["fitted"]["trees_"]["fields"]
        members[fields[field]["member"]] = serialize_array(corrupt(vars(model.estimator_.trees_)[field]))

    rewrite_archive(path, change)
    assert_refused(path, "damaged.*tree")


def test_arrays_from_a_big_endian_machine_load(path):
    coef = model_fixtures.fit_model("mord")[0].coef_
    replace_array(path, "coef_", serialize_array(coef.astype(">f8")))
    np.testing.assert_array_equal(minrisk.load(path).coef_, coef, strict=True)


def test_nothing_is_ever_decompressed(path):
    rewrite_archive(path, lambda _, members: members.update({"0.npy": bytes(10**7)}), zipfile.ZIP_DEFLATED)
    assert_refused(path, "compressed")


def test_an_array_cannot_claim_more_than_its_bytes(path):
    stream = io.BytesIO()
    np.lib.format.write_array_header_1_0(stream, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)})
    replace_array(path, "coef_", stream.getvalue())
    assert_refused(path, "does not match its size")


def test_members_cannot_claim_more_than_the_file(path):
    with zipfile.ZipFile(path, "a") as members:
        members.writestr("extra", b"")
        members.getinfo("extra").file_size = 10**9
    assert_refused(path, "more bytes than it has")


def test_deep_nesting_is_refused(path):
    with zipfile.ZipFile(path, "w") as members:
        members.writestr("minrisk.json", "[" * 10**6)
    assert_refused(path, "damaged")


def test_a_file_past_the_limit_is_refused_unread(path):
    os.truncate(path, archive.MAX_FILE_BYTES + 2**20)
    assert_refused(path, "4,097.0 MiB, and the limit is 4,096 MiB")


@pytest.mark.parametrize("limit", ["MAX_FILE_BYTES", "MAX_MANIFEST_BYTES"])
def test_save_refuses_what_load_would(path, monkeypatch, limit):
    monkeypatch.setattr(archive, limit, 1000)
    assert_refused(path, "the limit is")
    with pytest.raises(ModelFileError, match="the limit is"):
        minrisk.save(model_fixtures.fit_model("mord")[0], path)


def test_a_huge_table_of_contents_is_refused(path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_MANIFEST_BYTES", 10_000)
    rewrite_archive(path, lambda _, members: members.update({f"extra{i}": b"" for i in range(1000)}))
    assert_refused(path, "table of contents")
