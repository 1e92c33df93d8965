import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfVectorizer

import minrisk
from minrisk.features import TableEncoder

WORDS = ["slow", "service", "great", "naïve", "food", "never", "again", "हिन्दी", "price", "was"]


@pytest.fixture(scope="module")
def reviews():
    rng = np.random.default_rng(0)
    return list(dict.fromkeys(" ".join(rng.choice(WORDS, rng.integers(3, 9))) for _ in range(60)))


def test_features_match_scikit_learn(reviews):
    encoder = TableEncoder().fit({"review": reviews})
    assert encoder.kinds_ == {"review": "text"}
    unseen = ["great great pizza", "service was slow"]
    actual = pd.DataFrame(
        encoder.transform({"review": unseen}).toarray(), columns=encoder.get_feature_names_out()
    )
    for prefix, parameters in [
        ("review has", {"ngram_range": (1, 2), "token_pattern": r"\S+"}),
        ("review has characters", {"ngram_range": (2, 5), "analyzer": "char_wb"}),
    ]:
        reference = TfidfVectorizer(min_df=2, sublinear_tf=True, **parameters).fit(reviews)
        names = [f"{prefix} {term!r}" for term in reference.get_feature_names_out().tolist()]
        np.testing.assert_allclose(actual.loc[:, names], reference.transform(unseen).toarray())
        actual = actual.drop(columns=names)
    assert actual.shape[1] == 0


def test_a_row_does_not_depend_on_its_batch_or_spelling(reviews, tmp_path):
    encoder = TableEncoder().fit({"review": reviews, "stars": np.arange(len(reviews)) % 5})
    minrisk.save(encoder, tmp_path / "encoder")
    cells = ["GREAT\tnai\u0308ve  food", "great naïve food", None, " ", "☃", 12]
    batch = encoder.transform({"review": cells, "stars": [1] * len(cells)}).toarray()
    np.testing.assert_array_equal(batch[0], batch[1])
    assert not batch[2:, encoder.text_start_ :].any()
    restored = minrisk.load(tmp_path / "encoder")
    for cell, expected in zip(cells, batch, strict=True):
        np.testing.assert_allclose(restored.transform({"review": cell, "stars": 1}).toarray()[0], expected)
    assert encoder.transform(pd.DataFrame({"review": [], "stars": []})).shape == (0, batch.shape[1])


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["neither agree nor disagree", "agree to some extent"] * 30, "category"),
        ([f"Jo Smith{index}" for index in range(60)], "ignore"),
        ([f"这家餐厅的服务很好{chr(0x4E00 + index)}" for index in range(60)], "text"),
    ],
)
def test_only_varied_phrases_are_detected(cells, kind):
    assert TableEncoder().fit({"cell": cells, "size": np.linspace(0, 1, 60)}).kinds_["cell"] == kind


@pytest.mark.parametrize("convert", [sp.csr_array, sp.coo_matrix, sp.dok_array])
def test_sparse_matrices(convert, tmp_path):
    rng = np.random.default_rng(0)
    cells = rng.integers(-4, 5, (20, 300)) * (rng.random((20, 300)) < 0.2)
    narrow = TableEncoder().fit_transform(convert(cells[:, :5]))
    np.testing.assert_allclose(narrow, TableEncoder().fit_transform(cells[:, :5]))
    minrisk.save(TableEncoder().fit(convert(cells)), tmp_path / "encoder")
    encoder = minrisk.load(tmp_path / "encoder")
    for X in cells, convert(cells):
        np.testing.assert_allclose(encoder.transform(X).toarray(), cells / np.abs(cells).max(0).clip(1))
    with pytest.raises(ValueError, match="X has 5 features"):
        encoder.transform(convert(cells[:, :5]))
    with pytest.raises(ValueError, match="NaN"):
        encoder.transform(convert(cells * np.nan))


def test_rearranged_values_carry_their_features(reviews):
    encoder = TableEncoder()
    parsed = encoder.fit_parse({"review": [None, *reviews]})
    rows = np.array([5, 0, 5, 2])
    actual = encoder.encode(parsed.with_values(parsed.values[:, rows]))
    np.testing.assert_array_equal(actual.toarray(), encoder.encode(parsed)[rows].toarray())
