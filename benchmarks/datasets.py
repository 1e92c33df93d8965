"""Real and simulated data sets. docs/performance.md describes the data directory."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import OneHotEncoder

from minrisk.runtime.arrays import Array, IndexArray, Label, Matrix

PAPER_DATASETS = ["pyrimidines", "machinecpu", "boston", "abalone", "bank", "computer", "california"]


class TrainTestSplit(NamedTuple):
    X_train: Array
    y_train: IndexArray
    X_test: Array
    y_test: IndexArray


def load_table(data_directory: Path, name: str) -> tuple[pd.DataFrame, pd.Series, list[Label]]:
    """Return the features, labels and ordered classes of a table such as "ordinal/diamonds"."""
    catalog = json.loads((data_directory / "labels.json").read_text())
    metadata = next(entry for path, entry in catalog.items() if path.startswith(name + "."))
    table = pd.read_csv(next(data_directory.glob(name + ".csv*")), keep_default_na=False, na_values=[""])
    table = table.dropna(subset=[metadata["label"]])
    return table.drop(columns=metadata["label"]), table[metadata["label"]], metadata["classes"]


def load_ranked_table(data_directory: Path, name: str) -> tuple[pd.DataFrame, IndexArray]:
    """Return the features of a table, without its `split` column, and the rank of each label."""
    table, labels, classes = load_table(data_directory, name)
    return table.drop(columns="split", errors="ignore"), labels.map(classes.index).to_numpy(int)


def standardize_table(table: pd.DataFrame) -> Array:
    """Return the one-hot encoded, mean-imputed and standardized matrix that every library receives."""
    X = pd.get_dummies(table, drop_first=True).astype(float)
    X = X.fillna(X.mean()).loc[:, X.std() > 0]
    return np.ascontiguousarray((X - X.mean()) / X.std(ddof=0))


def load_paper_split(data_directory: Path, name: str, split_index: int = 0) -> TrainTestSplit:
    """Return one split of one of the MORD paper's data sets."""
    directory = data_directory / "mord_benchmark"
    table = pd.read_csv(next(directory.glob(f"{name}.csv*"))).to_numpy()
    X = table[:, :-1]
    y = table[:, -1].astype(int)
    train = np.load(directory / "train_indices.npz")[name][split_index]
    test = np.setdiff1d(np.arange(len(y)), train)
    return TrainTestSplit(np.ascontiguousarray(X[train]), y[train], np.ascontiguousarray(X[test]), y[test])


def load_matrix(data_directory: Path, name: str) -> tuple[Matrix, IndexArray]:
    """Return a feature matrix and labels from 0 to K - 1.

    `name` is a table such as "ordinal/wine_quality", or one of the paper's data sets for its training rows.
    """
    if "/" not in name:
        split = load_paper_split(data_directory, name)
        return split.X_train, np.unique(split.y_train, return_inverse=True)[1]
    table, y = load_ranked_table(data_directory, name)
    if name.endswith("sst5"):
        return TfidfVectorizer().fit_transform(table["text"]), y
    if name.endswith("insteval"):
        return OneHotEncoder().fit_transform(table), y
    return standardize_table(table), y


def make_ordinal_dataset(
    row_count: int,
    column_count: int,
    level_count: int,
    noise: float,
    nonzeros_per_row: int = 0,
    skew: float = 1,
) -> tuple[Matrix, IndexArray]:
    """Return features, and labels from 0 to K - 1 that bin a noisy linear score.

    With `skew` above 1, higher levels are rarer. With `nonzeros_per_row`, the matrix is sparse.
    """
    rng = np.random.default_rng([row_count, column_count, level_count])
    if nonzeros_per_row:
        X = _make_sparse_matrix(rng, row_count, column_count, nonzeros_per_row)
    else:
        X = rng.standard_normal((row_count, column_count))
        X += 0.5 * rng.standard_normal((row_count, 1))
    scores = X @ rng.standard_normal(column_count)
    scores = scores / scores.std() + noise * rng.standard_normal(row_count)
    quantiles = (scores.argsort().argsort() / row_count) ** skew
    return X, (quantiles * level_count).astype(int)


def _make_sparse_matrix(
    rng: np.random.Generator, row_count: int, column_count: int, nonzeros_per_row: int
) -> sp.csr_matrix:
    """Return unit-norm rows whose columns follow Zipf's law, as in TF-IDF."""
    columns = (column_count ** rng.random(row_count * nonzeros_per_row)).astype(np.int32) - 1
    row_starts = np.arange(row_count + 1, dtype=np.int32) * nonzeros_per_row
    X = sp.csr_matrix((np.log(columns + 2.0), columns, row_starts), shape=(row_count, column_count))
    X.sum_duplicates()
    X = sp.csr_matrix(sp.diags(1 / sp.linalg.norm(X, axis=1)) @ X)
    X.sort_indices()
    return X
