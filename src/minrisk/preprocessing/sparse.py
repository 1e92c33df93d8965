"""The schema of a wide sparse matrix, which is one block of features and is never split into columns."""

from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np

from minrisk.runtime.arrays import FloatArray, SparseMatrix


@dataclass(frozen=True)
class SparseSchema:
    """Each column is divided by its entry in `scales`. It is not centered, so that zeros stay zeros."""

    kind: ClassVar[str] = "sparse"
    name: str
    scales: FloatArray = field(compare=False)

    @classmethod
    def infer(cls, matrix: SparseMatrix) -> Self:
        """Return the schema that scales each column into [-1, 1]. TF-IDF weights are unchanged."""
        return cls("X", np.maximum(abs(matrix).max(axis=0).toarray().ravel(), 1.0))

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.scales)

    def describe(self) -> str:
        """Return the number of columns."""
        return f"{self.width:,} columns"

    def get_feature_names(self) -> list[str]:
        """Return the names of the matrix's columns."""
        return [f"x{index}" for index in range(self.width)]

    def compute_hashes(self, matrix: SparseMatrix) -> FloatArray:
        """Return a random projection of each row, which tells equal rows from others."""
        return matrix @ np.random.default_rng(0).random(self.width)

    def compute_features(self, matrix: SparseMatrix) -> SparseMatrix:
        """Return the scaled matrix."""
        features = matrix.copy()
        features.data /= self.scales[features.indices]
        return features
